#include "exporter/daemon/flags.h"

#include "exporter/daemon/refine.h"
#include "exporter/web/hosts.h"
#include "exporter/web/network.h"

#define MAX_TARGETS 256

const struct flag daemon_flags[] = {
	{
		.name = "config.file",
		.placeholder = "FILE",
		.command_line_only = true,
		.help = "A JSON file whose keys are these flags. A flag overrides the file.",
	},
	{
		.name = "config.check",
		.type = FLAG_SWITCH,
		.command_line_only = true,
		.help = "Check the flags, the files and the plugins, and exit.",
	},
	{
		.name = "web.listen-address",
		.placeholder = "ADDRESS",
		.default_value = "127.0.0.1:19747",
		.max_values = 16,
		.refine = refine_listen_address,
		.help = "Where to serve HTTP: host:port, [::1]:port, or :port for every address.",
	},
	{
		.name = "web.config.file",
		.placeholder = "FILE",
		.help = "A YAML file that turns on TLS, client certificates and basic authentication, as for other exporters.",
	},
	{
		.name = "web.systemd-socket",
		.type = FLAG_SWITCH,
		.help = "Serve on the sockets that systemd passes, instead of --web.listen-address.",
	},
	{
		.name = "web.external-url",
		.placeholder = "URL",
		.refine = refine_external_url,
		.help = "This daemon's address as a browser reaches it, with any path prefix. Gives exemplars the label profile_url.",
	},
	{
		.name = "web.allow-group",
		.placeholder = "GROUP",
		.default_value = "cpulens,adm,sudo,wheel",
		.max_values = 64,
		.comma_separated = true,
		.takes_numbers = true,
		.help = "Local users in this group, by name or number, may read profiles. Empty allows no group.",
	},
	{
		.name = "web.trusted-network",
		.placeholder = "CIDR",
		.max_values = 256,
		.comma_separated = true,
		.refine = network_refine,
		.help = "Every client in this network may read profiles with no password.",
	},
	{
		.name = "web.allow-host",
		.placeholder = "NAME",
		.max_values = 64,
		.comma_separated = true,
		.refine = hosts_refine,
		.help = "Another DNS name by which clients reach this daemon, or *.DOMAIN for all in a domain.",
	},
	{
		.name = "collector.disable-defaults",
		.type = FLAG_SWITCH,
		.help = "Run only the built-in collectors that are named, and the plugins.",
	},
	{
		.name = "collector.plugin",
		.placeholder = "FILE",
		.max_values = 64,
		.refine = refine_not_empty,
		.help = "A shared object that holds one more collector.",
	},
	{
		.name = "collector.timeout",
		.type = FLAG_DURATION,
		.default_value = "5s",
		.min = "1ms",
		.max = "5m",
		.help = "How long a scrape waits for a collector before it goes on without it.",
	},
	{
		.name = "exemplars.max-per-minute",
		.type = FLAG_COUNT,
		.default_value = "12",
		.min = "0",
		.max = "10000",
		.help = "New exemplars in any minute, for the whole host.",
	},
	{
		.name = "path.procfs",
		.placeholder = "DIR",
		.default_value = "/proc",
		.refine = refine_not_empty,
		.help = "Where the host's procfs is mounted.",
	},
	{
		.name = "path.sysfs",
		.placeholder = "DIR",
		.default_value = "/sys",
		.refine = refine_not_empty,
		.help = "Where the host's sysfs is mounted.",
	},
	{
		.name = "path.rootfs",
		.placeholder = "DIR",
		.default_value = "/",
		.refine = refine_not_empty,
		.help = "Where the host's root is mounted, for the names of pods and containers.",
	},
	{
		.name = "path.cgroupfs",
		.placeholder = "DIR",
		.help = "The root of cgroup v2, or of the v1 cpu hierarchy. By default it is found in mountinfo.",
	},
	{
		.name = "target.cgroup",
		.placeholder = "PATH",
		.max_values = MAX_TARGETS,
		.refine = refine_cgroup,
		.help = "Watch only this cgroup and those below it. It need not exist yet.",
	},
	{
		.name = "target.exclude-cgroup",
		.placeholder = "PATH",
		.max_values = MAX_TARGETS,
		.refine = refine_cgroup,
		.help = "Leave out this cgroup and those below it.",
	},
	{
		.name = "target.comm",
		.placeholder = "NAME",
		.max_values = MAX_TARGETS,
		.refine = refine_comm,
		.help = "Watch only processes of this name, of which the kernel keeps 15 bytes.",
	},
	{
		.name = "target.exclude-comm",
		.placeholder = "NAME",
		.max_values = MAX_TARGETS,
		.refine = refine_comm,
		.help = "Leave out processes of this name.",
	},
	{
		.name = "profile.frequency",
		.type = FLAG_COUNT,
		.default_value = "19",
		.min = "1",
		.max = "1000",
		.help = "Samples a second on each CPU.",
	},
	{
		.name = "profile.window",
		.type = FLAG_DURATION,
		.default_value = "10s",
		.min = "1s",
		.max = "1h",
		.refine = refine_whole_seconds,
		.help = "The length of one stored profile, in whole seconds. Windows are aligned to the wall clock.",
	},
	{
		.name = "symbols.debug-directory",
		.placeholder = "DIR",
		.default_value = "/usr/lib/debug",
		.help = "Where the host keeps separate debug files.",
	},
	{
		.name = "symbols.debuginfod-urls",
		.placeholder = "URLS",
		.help = "debuginfod servers to ask for debug files, with spaces between. By default none is asked.",
	},
	{
		.name = "storage.path",
		.placeholder = "DIR",
		.default_value = "/var/lib/cpulens",
		.help = "Where profiles are kept. Empty keeps a short history in memory only.",
	},
	{
		.name = "storage.retention.time",
		.type = FLAG_DURATION,
		.default_value = "30d",
		.min = "1s",
		.help = "How long profiles are kept.",
	},
	{
		.name = "storage.retention.size",
		.type = FLAG_SIZE,
		.default_value = "1GB",
		.min = "1MB",
		.help = "How much disk profiles may take. The oldest go first.",
	},
	{
		.name = "export.otlp.endpoint",
		.placeholder = "URL",
		.refine = refine_otlp_endpoint,
		.help = "Push each window as OTLP profiles to this base URL, such as http://collector:4318. By default nothing is pushed.",
	},
	{
		.name = "export.otlp.headers-file",
		.placeholder = "FILE",
		.help = "HTTP headers for each push, one `Name: value` to a line. It is read again for each request.",
	},
	{
		.name = "export.otlp.tls.ca-file",
		.placeholder = "FILE",
		.help = "The certificates that the endpoint's must be signed by, in place of the system's.",
	},
	{
		.name = "export.otlp.tls.cert-file",
		.placeholder = "FILE",
		.help = "A client certificate for the endpoint.",
	},
	{
		.name = "export.otlp.tls.key-file",
		.placeholder = "FILE",
		.help = "The key of that certificate.",
	},
	{
		.name = "export.otlp.timeout",
		.type = FLAG_DURATION,
		.default_value = "30s",
		.min = "100ms",
		.max = "10m",
		.help = "How long one push may take before it is tried again.",
	},
	{
		.name = "privileges.minimal",
		.type = FLAG_SWITCH,
		.help = "Keep only the capabilities that profiling needs. CAP_SYS_ADMIN goes too, unless kernel.perf_event_paranoid is above 2.",
	},
	{
		.name = "log.level",
		.placeholder = "LEVEL",
		.default_value = "info",
		.refine = refine_log_level,
		.help = "The least severe messages to log: debug, info, warn or error.",
	},
	{
		.name = "version",
		.type = FLAG_SWITCH,
		.command_line_only = true,
		.help = "Print the version, and exit.",
	},
	{
		.name = "help",
		.type = FLAG_SWITCH,
		.command_line_only = true,
		.help = "Print the commands and the flags, and exit.",
	},
	{ 0 },
};

int daemon_flags_parse(char *const *arguments, flag_filter *skip, struct config **ret,
		       struct error *err)
{
	AUTO(config_free) struct config *config = config_new(arguments);
	int r = 0;

	for (const struct flag *flag = daemon_flags; flag->name && r == 0; flag++)
		r = config_declare(config, flag, err);
	if (r == 0)
		r = config_parse(config, skip, err);
	if (r < 0)
		return r;
	*ret = g_steal_pointer(&config);
	return 0;
}
