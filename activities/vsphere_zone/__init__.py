"""The facts and steps of vSphere deployment zones."""
