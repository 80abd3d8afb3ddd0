{{- $namespace := include "paddock.sandboxes" . -}}
# Without this, the right to make pods in a privileged namespace would be root on every node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $namespace }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote $namespace }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - name: init
      expression: object.spec.?initContainers.orValue([])
    - name: containers
      expression: object.spec.containers + variables.init
    - name: contexts
      expression: variables.containers.map(c, c.?securityContext.orValue({})) + [object.spec.?securityContext.orValue({})]
    - name: baseline
      expression: >-
        ['AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE',
         'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT']
    - name: firewall
      expression: "['NET_ADMIN'{{ if .Values.sandboxes.runtimeClass }}, 'NET_RAW'{{ end }}]"
  validations:
    - message: a sandbox's pod shares no namespace or port with its node
      expression: >-
        !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false) &&
        variables.containers.all(c, c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0))
    - message: a sandbox's pod has only empty volumes, and no service account's token
      expression: object.spec.?volumes.orValue([]).all(v, has(v.emptyDir))
    - message: a sandbox's pod reads no Secret
      expression: variables.containers.all(c, !has(c.envFrom) && c.?env.orValue([]).all(e, !e.?valueFrom.?secretKeyRef.hasValue()))
    - message: a sandbox's pod keeps the runtime's confinement
      expression: >-
        variables.contexts.all(s, !s.?privileged.orValue(false) && s.?procMount.orValue('Default') == 'Default' &&
          s.?seccompProfile.?type.orValue('') != 'Unconfined' && s.?appArmorProfile.?type.orValue('') != 'Unconfined' &&
          !has(s.seLinuxOptions) && !has(s.windowsOptions)) &&
        !object.metadata.?annotations.orValue({}).exists(k, k.startsWith('container.apparmor.security.beta.kubernetes.io/'))
    - message: a sandbox's pod has only the baseline's capabilities, and the firewall's in an init container
      expression: >-
        object.spec.containers.all(c, c.?securityContext.?capabilities.?add.orValue([]).all(a, a in variables.baseline)) &&
        variables.init.all(c, c.?securityContext.?capabilities.?add.orValue([]).all(a, a in variables.baseline || a in variables.firewall))
    - message: a sandbox's pod points no probe or hook at another host
      expression: >-
        variables.containers.all(c, [c.?livenessProbe, c.?readinessProbe, c.?startupProbe, c.?lifecycle.?postStart, c.?lifecycle.?preStop].all(h,
          h.orValue({}).?httpGet.?host.orValue('') == '' && h.orValue({}).?tcpSocket.?host.orValue('') == ''))
    {{- with .Values.sandboxes.runtimeClass }}
    - message: {{ print "a sandbox's pod has the runtime class " . | quote }}
      expression: {{ printf "object.spec.?runtimeClassName.orValue('') == %q" . | quote }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $namespace }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  policyName: {{ quote $namespace }}
  validationActions: [Deny]
{{- if .Values.sandboxes.runtimeClass }}
---
# The server's right to exec is for the relay alone, and does not open other replicas' sandboxes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ print $namespace ".exec" | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote $namespace }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CONNECT], resources: [pods/exec]}
  matchConditions:
    - name: server
      expression: {{ printf "request.userInfo.username == 'system:serviceaccount:%s:%s'" .Release.Namespace .Release.Name | quote }}
  validations:
    - message: the server runs only the relay in a sandbox's pod
      expression: object.container == 'relay' && object.command == ['/paddock', '--paddock-container-relay']
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ print $namespace ".exec" | quote }}
  labels: {{- include "paddock.labels" . | nindent 4 }}
spec:
  policyName: {{ print $namespace ".exec" | quote }}
  validationActions: [Deny]
{{- end }}
