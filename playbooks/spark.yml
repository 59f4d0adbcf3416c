---
- name: Install and start Spark
  hosts: all
  become: true
  gather_subset: ["!all", "!min", distribution, platform]
  any_errors_fatal: true
  roles:
    - software
    - daemons
