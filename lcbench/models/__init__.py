"""One file per provider, behind the small protocol in `base`. Nothing else knows a vendor."""
