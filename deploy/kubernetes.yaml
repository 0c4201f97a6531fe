# Needs the image from deploy/Dockerfile, and a Secret named hintloop. See docs/web.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hintloop
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hintloop
spec:
  replicas: 1 # a run lives in one process, and a conversation has one writer
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: hintloop
  template:
    metadata:
      labels:
        app: hintloop
    spec:
      automountServiceAccountToken: false # or the agent's commands could use it
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # A new volume is empty, and the runtime would make this folder as root.
        - name: make-project
          image: hintloop:0.1.0
          workingDir: /data
          command: [mkdir, -p, /data/project]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
      containers:
        - name: hintloop
          image: hintloop:0.1.0
          args: [--allow-host, hintloop] # add the name of your Ingress
          envFrom:
            - secretRef:
                name: hintloop
          ports:
            - {name: http, containerPort: 8765}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: hintloop
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: hintloop
spec:
  selector:
    app: hintloop
  ports:
    - {name: http, port: 8765, targetPort: http}
