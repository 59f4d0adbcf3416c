name: test-cloud
provider: openstack
cloud: demo
workers: 4
flavor: m1.medium
