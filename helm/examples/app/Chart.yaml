apiVersion: v2
name: app
description: A Deployment and a CronJob that get their agents from the template muster.pod
version: 0.2.0
dependencies:
  - name: muster
    version: 0.2.0
    repository: file://../../muster
