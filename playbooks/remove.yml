---
- name: Uninstall everything that the other playbooks installed
  hosts: all
  become: true
  gather_facts: false
  roles:
    - removal
