"""The `<system_hint>` that ends every request."""
