apiVersion: 1
providers:
  - name: jobtab
    type: file
    options:
      path: /etc/jobtab
