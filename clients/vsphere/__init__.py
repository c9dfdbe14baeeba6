"""vCenter: the SOAP API through pyvmomi, and the REST API for tags."""
