# Loads the replicators of $CDC_CONFIG, or else of ./cdc.yaml.
load_from:
  - python_module:
      module_name: cdc_assets.assets.location
      location_name: cdc_assets
