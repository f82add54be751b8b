"""Take due messages, run their attempts and keep their leases."""
