"""The `openstack` provider, which creates a cluster's servers and deletes them with the cluster."""
