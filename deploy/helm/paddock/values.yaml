# docs/deploy.md says how to build the two images and make the Secret.

# The server's image, from deploy/Dockerfile. Required.
image: ""
imagePullSecrets: []
replicas: 2

# Each of these three names a Secret in the release's namespace, and a key of it. Required.
# A PostgreSQL URL.
database: {secret: "", key: database}
# The sealing keys: lines of "paddock-key-1:" and 32 random bytes in base64.
keys: {secret: "", key: keys}
# The first API key, of at least 24 characters.
apiKey: {secret: "", key: api-key}

store:
  # The bucket for snapshots, such as s3://bucket/prefix. Required.
  url: ""
  # A Secret whose keys become variables, such as AWS_ACCESS_KEY_ID.
  secret: ""

sandboxes:
  # From `go run ./deploy/guest-image`. Required.
  guestImage: ""
  # The default image, and those that callers may ask for, by name.
  image: ""
  images: {}
  # The chart makes this namespace, and deletes it with the release. The default is RELEASE-sandboxes.
  namespace: ""
  runtimeClass: ""
  root: false
  # The labels that their nodes must have, and the taints that those may have, as KEY[=VALUE][:EFFECT].
  nodeSelector: {}
  tolerations: []
  # Names of Secrets in their namespace.
  pullSecrets: []
  # How long a pod may wait for a node, such as 5m where nodes are added on demand. The default is 5s.
  scheduleTimeout: ""
  # How many pods each replica keeps ready.
  warm: 0

# More flags for `paddock serve`, and what they may need.
args: []
env: []
volumes: []
volumeMounts: []

serviceAccountAnnotations: {}
resources:
  requests: {cpu: 250m, memory: 256Mi}
nodeSelector: {}
tolerations: []
# A replica that is told to stop serves for 5 s, lets requests go on for 20 s, and then saves its sandboxes.
terminationGracePeriodSeconds: 120
