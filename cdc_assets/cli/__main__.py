from cdc_assets.cli import main

main()
