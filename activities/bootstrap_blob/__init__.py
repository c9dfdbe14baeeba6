"""Bootstrap blobs: what is read from, and written to, the hub and Azure Storage."""
