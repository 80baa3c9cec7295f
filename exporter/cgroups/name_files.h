/* Parses the files in which the kubelet and Docker show the names of pods and containers. */
#pragma once

#include <cpulens/collector.h>
#include <stdbool.h>

#define KUBELET_PODS "var/log/pods"
#define KUBELET_CONTAINERS "var/log/containers"
#define DOCKER_CONTAINERS "var/lib/docker/containers"
#define DOCKER_CONFIG "config.v2.json"

/* The kubelet cuts a long file name, and the container's id with it. We need this much of that. */
#define SHORT_ID_DIGITS 12

/* Each returns false for what is no such name, and otherwise fills in the fields that it has. */

/* NAMESPACE_POD_UID */
bool name_parse_pod_folder(const char *name, struct cgroup_identity *ret);
/* POD_NAMESPACE_CONTAINER-ID.log */
bool name_parse_container_log(const char *name, struct cgroup_identity *ret);
/* The text of DOCKER_CONFIG. */
bool name_parse_docker_config(const char *text, struct cgroup_identity *ret);
