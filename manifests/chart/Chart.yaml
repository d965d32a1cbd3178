apiVersion: v2
name: maint
description: Maintenance windows for Kubernetes, enforced by an admission webhook
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
keywords: [maintenance, change-freeze, admission]
