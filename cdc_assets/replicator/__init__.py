"""The loop: capture, copy, apply and verify. It knows no particular database."""
