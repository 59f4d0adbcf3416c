---
- name: Configure the apt mirror
  # Only this role's apt calls use it, through APT_CONFIG. The machine's sources are unchanged.
  ansible.builtin.template:
    src: "{{ item }}.j2"
    dest: "{{ common_settings_dir }}/{{ item }}"
    mode: "0644"
  loop: [apt.conf, sources.list]
  when: system_apt_mirror is truthy

- name: Find out which packages will be added
  # apt-get update does not wait for the lock on its lists, and by default ignores an unreachable source.
  ansible.builtin.shell: |
    set -o pipefail
    mkdir -p {{ common_settings_dir }}/lists/partial
    for attempt in $(seq 120); do
      output=$(apt-get update -qq -o Acquire::Languages=none 2>&1) && break
      [[ $output == *"Could not get lock"* ]] || break
      sleep 5
    done
    apt-get install --simulate --no-install-recommends {{ system_packages | map('quote') | join(' ') }} |
      awk '$1 == "Inst" && $3 ~ /^\(/ {print $2}' >> {{ common_added_packages_file }} && exit 0
    echo "$output" >&2
    echo "If the machine reaches no package source, see dns and mirror in the cluster file." >&2
    exit 1
  args:
    executable: /bin/bash
  environment: "{{ system_apt_environment | combine({'LC_ALL': 'C'}) }}"
  changed_when: true

- name: Install Java, BLAS and Python
  ansible.builtin.apt:
    name: "{{ system_packages }}"
    install_recommends: false
    lock_timeout: 900
  environment: "{{ system_apt_environment | combine({'NEEDRESTART_SUSPEND': '1'}) }}"
  register: system_apt_result
  # The module waits for the lock only until it starts apt, and another process can then take it.
  until: system_apt_result is succeeded or 'lock' not in system_apt_result.msg
  retries: 180
  delay: 5
