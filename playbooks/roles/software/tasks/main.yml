---
- name: Install the Python packages
  # With --no-compile, only the modules that the first job imports are compiled to bytecode.
  ansible.builtin.shell:
    cmd: |
      {{ software_script_preamble }}
      [ -e {{ software_python_stamp }} ] && exit 0
      cat > "$TMPDIR/requirements.txt"
      {{ software_python | quote }} -m venv --clear {{ common_venv_dir }}
      {{ software_pip_command }} install {{ software_pip_options }} \
        --no-deps --no-compile --only-binary=:all: --requirement "$TMPDIR/requirements.txt"
      for packages in {{ common_venv_dir }}/lib/python3*/site-packages; do echo {{ common_spark_dir }} > "$packages/spark.pth"; done
      sync --file-system {{ common_venv_dir }}
      touch {{ software_python_stamp }}
    stdin: "{{ software_requirements }}"
    creates: "{{ software_python_stamp }}"

- name: Install Spark
  # The sdist is extracted into the layout that pip would create. That is several times faster than building
  # a wheel, and keeps the jars' modification times, so one JVM class archive is valid on every node.
  ansible.builtin.shell:
    cmd: |
      {{ software_script_preamble }}
      [ -e {{ software_spark_stamp }} ] && exit 0
      cd "$TMPDIR"
      cat > spark.txt
      {{ software_pip_command }} download {{ software_pip_options }} \
        --no-deps --no-build-isolation --require-hashes --requirement spark.txt
      tar --extract --file pyspark-*.tar.gz --strip-components=1 --no-same-owner --no-same-permissions
      mv deps/jars deps/bin pyspark/
      mv lib pyspark/python/
      rm -rf {{ common_spark_dir }}
      mkdir {{ common_spark_dir }}
      mv pyspark pyspark.egg-info {{ common_spark_dir }}
      sync --file-system {{ common_spark_dir }}
      touch {{ software_spark_stamp }}
    stdin: "{{ software_spark_pin }}"
    creates: "{{ software_spark_stamp }}"
