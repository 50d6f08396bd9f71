apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kitbag
spec:
  replicas: 2
  podManagementPolicy: Parallel
  serviceName: kitbag-replicas
  selector:
    matchLabels: { app: kitbag }
  template:
    metadata:
      labels: { app: kitbag }
    spec:
      # Stdio servers run in this pod, and could read the token.
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than --drain and the stages in which servers are then stopped.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: kitbag
          image: kitbag
          args:
            - --config=/etc/kitbag/config/mcp.json
            - serve
            - --http=0.0.0.0:8080
            - --public-url=https://mcp.example.com
            - --token-file=/etc/kitbag/tokens/tokens.json
            - --metrics=0.0.0.0:9090
            - --audit-log=/dev/stdout
            - --log-format=json
          envFrom:
            - secretRef: { name: kitbag-env, optional: true }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: metrics, containerPort: 9090 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/kitbag/config, readOnly: true }
            # No subPath: a changed Secret would then never reach the pod.
            - { name: tokens, mountPath: /etc/kitbag/tokens, readOnly: true }
            - { name: home, mountPath: /home/node }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: kitbag-config } }
        - { name: tokens, secret: { secretName: kitbag-tokens } }
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: kitbag-replicas
spec:
  clusterIP: None
  selector: { app: kitbag }
  ports:
    - { name: metrics, port: 9090 }
---
# nginx resolves names once, so each replica needs an address that outlives its pod.
apiVersion: v1
kind: Service
metadata:
  name: kitbag-0
spec:
  selector: { statefulset.kubernetes.io/pod-name: kitbag-0 }
  ports:
    - { name: http, port: 8080 }
---
apiVersion: v1
kind: Service
metadata:
  name: kitbag-1
spec:
  selector: { statefulset.kubernetes.io/pod-name: kitbag-1 }
  ports:
    - { name: http, port: 8080 }
