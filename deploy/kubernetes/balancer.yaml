apiVersion: apps/v1
kind: Deployment
metadata:
  name: kitbag-balancer
spec:
  replicas: 2
  selector:
    matchLabels: { app: kitbag-balancer }
  template:
    metadata:
      labels: { app: kitbag-balancer }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: nginx
          image: nginxinc/nginx-unprivileged:stable
          command: [nginx, -g, "daemon off; load_module modules/ngx_http_js_module.so;"]
          ports:
            - { name: https, containerPort: 8443 }
          readinessProbe:
            tcpSocket: { port: https }
          resources:
            requests: { cpu: 50m, memory: 32Mi }
            limits: { memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/nginx/conf.d, readOnly: true }
            - { name: tls, mountPath: /etc/nginx/tls, readOnly: true }
      volumes:
        - { name: config, configMap: { name: kitbag-nginx } }
        - { name: tls, secret: { secretName: kitbag-tls } }
---
apiVersion: v1
kind: Service
metadata:
  name: kitbag
spec:
  type: LoadBalancer
  selector: { app: kitbag-balancer }
  ports:
    - { name: https, port: 443, targetPort: https }
