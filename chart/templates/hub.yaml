{{- if ne .Release.Namespace "windlass-system" }}
{{- fail "install this chart with --namespace windlass-system --create-namespace" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: hub, namespace: windlass-system}
spec:
  # The volume is for one pod at a time.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: windlass-hub}
  template:
    metadata:
      labels: {app.kubernetes.io/name: windlass-hub}
    spec:
      serviceAccountName: hub
      enableServiceLinks: false
      # The hub can be killed at any moment, and as the first process of a container it ignores SIGTERM.
      terminationGracePeriodSeconds: 1
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hub
          image: {{ required "set `image` to one that you have built from the chart's Containerfile" .Values.image | toJson }}
          command: [windlass, hub, --kubeconfig, /etc/windlass-store/kubeconfig]
          args:
            - --advertise
            - {{ printf "%s:%d" (required "set `advertise` to the name at which hosts reach the hub" .Values.advertise) (int .Values.port) | toJson }}
          env:
            - {name: WINDLASS_HOME, value: /data/state}
            - {name: WINDLASS_CACHE, value: /data/cache}
            - {name: WINDLASS_METRICS, value: "0.0.0.0:9440"}
            {{- if .Values.consoleSecret }}
            - {name: WINDLASS_CONSOLE, value: /etc/windlass/console.yaml}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: hub, containerPort: {{ int .Values.port }}}
            - {name: metrics, containerPort: 9440}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: scratch, mountPath: /tmp}
            - {name: scratch, mountPath: /var/tmp}
            - {name: store, mountPath: /etc/windlass-store}
            {{- if .Values.consoleSecret }}
            - {name: console, mountPath: /etc/windlass}
            {{- end }}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: hub}}
        - {name: scratch, emptyDir: {}}
        - {name: store, configMap: {name: hub-store}}
        {{- if .Values.consoleSecret }}
        - {name: console, secret: {secretName: {{ toJson .Values.consoleSecret }}}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: hub
  namespace: windlass-system
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ toJson .Values.service.type }}
  selector: {app.kubernetes.io/name: windlass-hub}
  ports: [{name: hub, port: {{ int .Values.port }}, targetPort: hub}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hub
  namespace: windlass-system
  # It may hold the only copy of a backup.
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.storage.className }}
  storageClassName: {{ toJson . }}
  {{- end }}
  resources: {requests: {storage: {{ toJson .Values.storage.size }}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hub-store, namespace: windlass-system}
data:
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: store
    contexts: [{name: store, context: {cluster: store, user: hub}}]
    clusters:
      - name: store
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users: [{name: hub, user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}}]
