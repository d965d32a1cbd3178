# Workloads may be updated on weeknights and on the second Saturday of each month, but not over the year's end.
apiVersion: kubemaint.dev/v1alpha1
kind: MaintenanceWindow
metadata:
  name: nightly
spec:
  timeZone: Europe/Berlin
  schedule:
    - days: [Mon-Fri]
      start: "22:00"
      stop: "02:00"
    - cron: "0 8 * * SAT#2"
      duration: 4h
  freezes:
    - from: "2027-12-20"
      until: "2028-01-03"
      reason: year end
  match:
    presets: [workloads]
    namespaceSelector:
      matchLabels: {stage: production}
