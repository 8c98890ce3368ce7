apiVersion: v2
name: jobtab
description: What each batch job costs while it runs, and a page when it reads twice as much for the same result
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
