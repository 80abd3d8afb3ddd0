{{- $sandboxes := .Values.sandboxes -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "paddock.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "paddock.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "paddock.labels" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: paddock
          image: {{ required "image is required: build it with deploy/Dockerfile" .Values.image | quote }}
          args:
            - serve
            - --listen=:8930
            - --replica=$(POD_IP):8931
            - --keys=/etc/paddock/keys/keys
            - {{ required "store.url is required: the replicas keep snapshots in one bucket" .Values.store.url | print "--store=" | quote }}
            - --backend=kubernetes
            - {{ include "paddock.sandboxes" . | print "--namespace=" | quote }}
            - {{ required "sandboxes.guestImage is required: build it with go run ./deploy/guest-image" $sandboxes.guestImage | print "--guest-image=" | quote }}
            - --warm={{ $sandboxes.warm }}
            - --root={{ $sandboxes.root }}
            {{- with $sandboxes.runtimeClass }}
            - {{ print "--runtime-class=" . | quote }}
            {{- end }}
            {{- range $key, $value := $sandboxes.nodeSelector }}
            - {{ print "--node-selector=" $key "=" $value | quote }}
            {{- end }}
            {{- range $sandboxes.tolerations }}
            - {{ print "--toleration=" . | quote }}
            {{- end }}
            {{- range $sandboxes.pullSecrets }}
            - {{ print "--pull-secret=" . | quote }}
            {{- end }}
            {{- with $sandboxes.scheduleTimeout }}
            - {{ print "--schedule-timeout=" . | quote }}
            {{- end }}
            {{- with $sandboxes.image }}
            - {{ print "--image=" . | quote }}
            {{- end }}
            {{- range $name, $image := $sandboxes.images }}
            - {{ print "--image=" $name "=" $image | quote }}
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: PADDOCK_HOME, value: /var/lib/paddock/state}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: PADDOCK_DATABASE
              valueFrom:
                secretKeyRef:
                  name: {{ required "database.secret is required: it names the Secret with the URL of the replicas' PostgreSQL" .Values.database.secret | quote }}
                  key: {{ quote .Values.database.key }}
            - name: PADDOCK_API_KEY
              valueFrom:
                secretKeyRef:
                  name: {{ required "apiKey.secret is required: it names the Secret with the first API key" .Values.apiKey.secret | quote }}
                  key: {{ quote .Values.apiKey.key }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          {{- with .Values.store.secret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: http, containerPort: 8930}
            - {name: replicas, containerPort: 8931}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop: # while the Service stops sending requests here
              sleep: {seconds: 5}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/paddock}
            - {name: tmp, mountPath: /tmp}
            - {name: keys, mountPath: /etc/paddock/keys, readOnly: true}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: keys
          secret:
            secretName: {{ required "keys.secret is required: it names the Secret with the sealing keys that the replicas share" .Values.keys.secret | quote }}
            defaultMode: 0440
            items:
              - {key: {{ quote .Values.keys.key }}, path: keys}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  selector: {{- include "paddock.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 8930, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "paddock.labels" . | nindent 6 }}
