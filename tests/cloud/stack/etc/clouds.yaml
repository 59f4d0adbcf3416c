# seed.py creates these users and projects.
clouds:
  admin:
    region_name: RegionOne
    auth: &auth
      auth_url: http://127.0.0.1:5000/v3
      username: admin
      password: admin-password
      project_name: admin
      user_domain_id: default
      project_domain_id: default
  demo:
    region_name: RegionOne
    auth: &demo
      <<: *auth
      username: demo
      password: plover-quartz-7319
      project_name: demo
  colleague:
    region_name: RegionOne
    auth:
      <<: *demo
      username: colleague
      password: heron-basalt-2846
  demo-elsewhere:
    region_name: RegionOne
    auth:
      <<: *demo
      project_name: elsewhere
