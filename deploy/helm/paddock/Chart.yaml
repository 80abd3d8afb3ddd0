apiVersion: v2
name: paddock
description: Paddock's server, with a pod for each sandbox
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
