# One stray failure must not move a replica's callers away from their sessions.
server 127.0.0.1:8081 max_fails=3 fail_timeout=5s;
server 127.0.0.1:8082 max_fails=3 fail_timeout=5s;
