# On Knative, `rollout` may count a growth before it is first scraped, and is gone a minute later. increase() would miss
# that, so each step takes a counter's rise since its last earlier sample, or all of it if it is new or was reset.
# What waits is looked back on for 6 minutes, because a sweep wakes the functions every 5.
apiVersion: v1
kind: ConfigMap
metadata:
  name: csi-expander-dashboard
  namespace: csi-expander
  labels:
    grafana_dashboard: '1'
data:
  csi-expander.json: |
    {
      "uid": "csi-expander",
      "title": "csi-expander",
      "tags": ["kubernetes", "storage"],
      "schemaVersion": 39,
      "time": { "from": "now-24h", "to": "now" },
      "refresh": "1m",
      "templating": {
        "list": [{ "name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus" }]
      },
      "panels": [
        {
          "id": 1,
          "type": "stat",
          "title": "Next claim is full in",
          "description": "At the recent rate, of the claims that a VolumeSize with auto covers.",
          "gridPos": { "x": 0, "y": 0, "w": 5, "h": 4 },
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "targets": [{ "refId": "A", "expr": "min(csi_expander_usage_full_in_seconds)", "instant": true }],
          "fieldConfig": { "defaults": { "unit": "s", "noValue": "None is filling" }, "overrides": [] },
          "options": { "colorMode": "none", "graphMode": "none", "reduceOptions": { "calcs": ["lastNotNull"] } }
        },
        {
          "id": 2,
          "type": "stat",
          "title": "Claims grown",
          "description": "In the chosen time range.",
          "gridPos": { "x": 5, "y": 0, "w": 5, "h": 4 },
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "interval": "1m",
          "maxDataPoints": 100,
          "targets": [
            {
              "refId": "A",
              "expr": "sum ((last_over_time(csi_expander_growths_total{result=\"Succeeded\"}[$__interval]) - last_over_time(csi_expander_growths_total{result=\"Succeeded\"}[1h] offset $__interval) >= 0) or last_over_time(csi_expander_growths_total{result=\"Succeeded\"}[$__interval]))"
            }
          ],
          "fieldConfig": { "defaults": { "unit": "none", "noValue": "0" }, "overrides": [] },
          "options": { "colorMode": "none", "graphMode": "none", "reduceOptions": { "calcs": ["sum"] } }
        },
        {
          "id": 3,
          "type": "stat",
          "title": "Failed growths",
          "description": "In the chosen time range. kubectl expand history -A has the reasons.",
          "gridPos": { "x": 10, "y": 0, "w": 4, "h": 4 },
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "interval": "1m",
          "maxDataPoints": 100,
          "targets": [
            {
              "refId": "A",
              "expr": "sum ((last_over_time(csi_expander_growths_total{result=\"Failed\"}[$__interval]) - last_over_time(csi_expander_growths_total{result=\"Failed\"}[1h] offset $__interval) >= 0) or last_over_time(csi_expander_growths_total{result=\"Failed\"}[$__interval]))"
            }
          ],
          "fieldConfig": { "defaults": { "unit": "none", "noValue": "0" }, "overrides": [] },
          "options": { "colorMode": "none", "graphMode": "none", "reduceOptions": { "calcs": ["sum"] } }
        },
        {
          "id": 4,
          "type": "stat",
          "title": "Total downtime",
          "description": "Of all the pods that were restarted in the chosen time range.",
          "gridPos": { "x": 14, "y": 0, "w": 5, "h": 4 },
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "interval": "1m",
          "maxDataPoints": 100,
          "targets": [
            {
              "refId": "A",
              "expr": "sum ((last_over_time(csi_expander_downtime_seconds_sum[$__interval]) - last_over_time(csi_expander_downtime_seconds_sum[1h] offset $__interval) >= 0) or last_over_time(csi_expander_downtime_seconds_sum[$__interval]))"
            }
          ],
          "fieldConfig": { "defaults": { "unit": "s", "noValue": "0" }, "overrides": [] },
          "options": { "colorMode": "none", "graphMode": "none", "reduceOptions": { "calcs": ["sum"] } }
        },
        {
          "id": 5,
          "type": "stat",
          "title": "Age of the usage figures",
          "description": "The time since the last finished round began. A round begins every minute.",
          "gridPos": { "x": 19, "y": 0, "w": 5, "h": 4 },
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "targets": [
            {
              "refId": "A",
              "expr": "time() - max(csi_expander_usage_last_round_timestamp_seconds > 0)",
              "instant": true
            }
          ],
          "fieldConfig": { "defaults": { "unit": "s", "noValue": "No figures" }, "overrides": [] },
          "options": { "colorMode": "none", "graphMode": "none", "reduceOptions": { "calcs": ["lastNotNull"] } }
        },
        {
          "id": 6,
          "type": "table",
          "title": "Time until full",
          "description": "The 20 VolumeSizes whose claims fill first.",
          "gridPos": { "x": 0, "y": 4, "w": 8, "h": 9 },
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "targets": [
            {
              "refId": "A",
              "expr": "bottomk(20, min by (volumesize_namespace, volumesize) (csi_expander_usage_full_in_seconds))",
              "instant": true,
              "format": "table"
            }
          ],
          "fieldConfig": { "defaults": { "unit": "s" }, "overrides": [] },
          "options": { "sortBy": [{ "displayName": "Full in", "desc": false }] },
          "transformations": [
            {
              "id": "organize",
              "options": {
                "excludeByName": { "Time": true },
                "renameByName": { "volumesize_namespace": "Namespace", "volumesize": "VolumeSize", "Value": "Full in" }
              }
            }
          ]
        },
        {
          "id": 7,
          "type": "table",
          "title": "Fullest",
          "description": "The 20 VolumeSizes with the fullest claims, by bytes or inodes.",
          "gridPos": { "x": 8, "y": 4, "w": 8, "h": 9 },
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "targets": [
            {
              "refId": "A",
              "expr": "topk(20, max by (volumesize_namespace, volumesize) (csi_expander_usage_ratio))",
              "instant": true,
              "format": "table"
            }
          ],
          "fieldConfig": { "defaults": { "unit": "percentunit" }, "overrides": [] },
          "options": { "sortBy": [{ "displayName": "Used", "desc": true }] },
          "transformations": [
            {
              "id": "organize",
              "options": {
                "excludeByName": { "Time": true },
                "renameByName": { "volumesize_namespace": "Namespace", "volumesize": "VolumeSize", "Value": "Used" }
              }
            }
          ]
        },
        {
          "id": 8,
          "type": "table",
          "title": "Not growing as they fill",
          "description": "kubectl expand report -A says what to do, and also lists the claims that no VolumeSize covers.",
          "gridPos": { "x": 16, "y": 4, "w": 8, "h": 9 },
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "targets": [
            {
              "refId": "A",
              "expr": "max by (volumesize_namespace, volumesize, reason) (csi_expander_usage_reason{reason!~\"BelowThreshold|Growing|AwaitingSample|NotMounted\"})",
              "instant": true,
              "format": "table"
            }
          ],
          "options": { "sortBy": [{ "displayName": "Reason", "desc": false }] },
          "transformations": [
            {
              "id": "organize",
              "options": {
                "excludeByName": { "Time": true, "Value": true },
                "renameByName": { "volumesize_namespace": "Namespace", "volumesize": "VolumeSize", "reason": "Reason" }
              }
            }
          ]
        },
        {
          "id": 9,
          "type": "timeseries",
          "title": "Growths",
          "description": "The claims that have grown, by what asked for it.",
          "gridPos": { "x": 0, "y": 13, "w": 12, "h": 8 },
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "interval": "1m",
          "maxDataPoints": 100,
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (source) ((last_over_time(csi_expander_growths_total{result=\"Succeeded\"}[$__interval]) - last_over_time(csi_expander_growths_total{result=\"Succeeded\"}[1h] offset $__interval) >= 0) or last_over_time(csi_expander_growths_total{result=\"Succeeded\"}[$__interval]))",
              "legendFormat": "{{source}}"
            }
          ],
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "decimals": 0,
              "custom": { "drawStyle": "bars", "fillOpacity": 80, "stacking": { "mode": "normal" } }
            },
            "overrides": []
          }
        },
        {
          "id": 10,
          "type": "heatmap",
          "title": "Downtime of each restart",
          "description": "From a pod's eviction until its successor was ready.",
          "gridPos": { "x": 12, "y": 13, "w": 12, "h": 8 },
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "interval": "1m",
          "maxDataPoints": 100,
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (le) ((last_over_time(csi_expander_downtime_seconds_bucket[$__interval]) - last_over_time(csi_expander_downtime_seconds_bucket[1h] offset $__interval) >= 0) or last_over_time(csi_expander_downtime_seconds_bucket[$__interval]))",
              "format": "heatmap",
              "legendFormat": "{{le}}"
            }
          ],
          "options": { "calculate": false, "yAxis": { "unit": "s" } }
        },
        {
          "id": 11,
          "type": "timeseries",
          "title": "Waiting VolumeSizes",
          "description": "By the reason of their Ready condition.",
          "gridPos": { "x": 0, "y": 21, "w": 8, "h": 8 },
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "targets": [
            {
              "refId": "A",
              "expr": "max by (reason) (last_over_time(csi_expander_waiting_volume_sizes[6m])) > 0",
              "legendFormat": "{{reason}}"
            }
          ],
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "decimals": 0,
              "custom": { "lineInterpolation": "stepAfter", "fillOpacity": 30, "stacking": { "mode": "normal" } }
            },
            "overrides": []
          }
        },
        {
          "id": 12,
          "type": "timeseries",
          "title": "Waiting claims",
          "description": "By the reason of their Waiting condition.",
          "gridPos": { "x": 8, "y": 21, "w": 8, "h": 8 },
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "targets": [
            {
              "refId": "A",
              "expr": "max by (reason) (last_over_time(csi_expander_waiting_claims[6m])) > 0",
              "legendFormat": "{{reason}}"
            }
          ],
          "fieldConfig": {
            "defaults": {
              "min": 0,
              "decimals": 0,
              "custom": { "lineInterpolation": "stepAfter", "fillOpacity": 30, "stacking": { "mode": "normal" } }
            },
            "overrides": []
          }
        },
        {
          "id": 13,
          "type": "table",
          "title": "Unfinished in the last 6 minutes",
          "description": "VolumeSizes that should be moving, which leaves out those that wait for a window. See kubectl expand status -A.",
          "gridPos": { "x": 16, "y": 21, "w": 8, "h": 8 },
          "datasource": { "type": "prometheus", "uid": "${datasource}" },
          "targets": [
            {
              "refId": "A",
              "expr": "max by (volumesize_namespace, volumesize) (last_over_time(csi_expander_waiting_volume_size_progress[6m]))",
              "instant": true,
              "format": "table"
            }
          ],
          "fieldConfig": { "defaults": { "unit": "none" }, "overrides": [] },
          "options": { "sortBy": [{ "displayName": "Claims grown", "desc": false }] },
          "transformations": [
            {
              "id": "organize",
              "options": {
                "excludeByName": { "Time": true },
                "renameByName": {
                  "volumesize_namespace": "Namespace",
                  "volumesize": "VolumeSize",
                  "Value": "Claims grown"
                }
              }
            }
          ]
        }
      ]
    }
