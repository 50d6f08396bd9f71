# One line for each Service of replicas.yaml.
server kitbag-0:8080 max_fails=3 fail_timeout=5s;
server kitbag-1:8080 max_fails=3 fail_timeout=5s;
