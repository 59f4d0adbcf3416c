---
daemons_unit: "sparksweep-{{ 'master' if common_is_master else 'worker' }}"
daemons_conf_dir: "{{ common_settings_dir }}/spark"
daemons_files:
  - {src: environment.j2, dest: "{{ common_settings_dir }}/environment", mode: "0644"}
  - {src: spark-defaults.conf.j2, dest: "{{ daemons_conf_dir }}/spark-defaults.conf", mode: "0640"}
  - {src: log4j2.properties.j2, dest: "{{ daemons_conf_dir }}/log4j2.properties", mode: "0644"}
  - {src: resources.json.j2, dest: "{{ daemons_conf_dir }}/resources.json", mode: "0644"}
  - {src: spark.service.j2, dest: "/etc/systemd/system/{{ daemons_unit }}.service", mode: "0644"}
