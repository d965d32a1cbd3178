releases:
  - name: app
    chart: ./release-chart
