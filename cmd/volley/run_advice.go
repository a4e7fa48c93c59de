package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/volley/volley/internal/param"
)

// What to use in place of the flags of mpirun and mpiexec that volley cannot honour.
var flagAdvice = []struct{ names, advice string }{
	{"rankfile rf cartofile cf", "list the hosts in the ranks' order in a --hostfile, and use --map-by and --bind-to"},
	{"cpu-set cpu-list slot-list", "start volley run under taskset, since binding stays within the CPUs that it inherits"},
	{"ppr", "use --map-by ppr:N:node"},
	{"binding", "use --bind-to"},
	{"rr", "use --map-by node"},
	{"membind", "put numactl before the program"},
	{"gpus-per-proc", "choose a device in each rank by MPI_LOCALRANKID"},
	{"order-nodes", "list the hosts in the order that you want"},
	{"default-hostfile", "use --hostfile"},
	{"rmk", "leave it out, since volley finds the allocation of Slurm, PBS, LSF or Grid Engine by itself"},
	{"app configfile", `put the programs on the command line, with ":" between them`},
	{"am tune", "use --param, or VOLLEY_* variables"},
	{"prefix noprefix enable-mpirun-prefix-by-default", "each host needs volley at the same path or in PATH, or else use --preload-binary"},
	{"path", "use -x PATH=DIRS"},
	{"s", "use --preload-binary to copy the programs; only rank 0 reads standard input"},
	{"preload-files", "put the files where every host sees them; --preload-binary copies only the programs"},
	{"set-cwd-to-session-dir", "use --wdir"},
	{"genvnone envnone", "put `env -i` before volley run; other hosts get only VOLLEY_* and the variables that -x names"},
	{"stdin", "rank 0 reads standard input; for none, use </dev/null"},
	{"output prepend-pattern timestamp-output xml xml-file xterm", "use --tag-output"},
	{"output-filename output-directory outfile-pattern errfile-pattern outfile errfile",
		`redirect volley run's output, or each rank's, as in sh -c 'exec ./app >out.$PMI_RANK'`},
	{"merge-stderr-to-stdout", "use 2>&1"},
	{"enable-recovery with-ft disable-auto-cleanup continuous max-restarts", "use --ft"},
	{"ompi-server nameserver", "use --server"},
	{"report-uri", "use `volley server --report-uri`"},
	{"debug debugger tv output-proctable", "use --wait-for-debugger"},
	{"report-state-on-timeout get-stack-traces", "--timeout already has the ranks say what they wait for"},
	{"display-allocation display-devel-map display-devel-allocation display-topo print-rank-map", "use --display-map or --dry-run"},
	{"v verbose d debug-daemons debug-daemons-file debug-devel leave-session-attached show-progress", "use --param verbose=on"},
	{"V version info", "use `volley version` or `volley info`"},
	{"enable-x disable-x", `give ssh its own flag, as in --launch-agent "ssh -X"`},
	{"print-all-exitcodes", "leave it out; volley names the first rank to fail, and with --ft each one"},
	{"localhost disable-hostname-propagation", "use --param tcp_if to choose the network"},
	{"report-pid", "use the shell's $!"},
	{"pmi-port fwd-mpirun-port", "use --param tcp_ports to choose ports"},
	{"demux disable-recovery display-diffable-map do-not-resolve dvm enable-instant-on-support hnp index-argv-by-rank max-vm-size " +
		"novm personality profile report-child-jobs-separately report-events topolib use-regexp usize", "leave it out, since volley has nothing like it"},
	{"gwdir", "use --wdir before the first program"},
	// These are srun's, and those of Cray's mpiexec.
	{"ntasks", "use -n"},
	{"ntasks-per-node", "use -ppn"},
	{"cpus-per-task depth", "use --map-by slot:PE=N"},
	{"cpu-bind", "use --bind-to"},
	{"nodelist", "use --host"},
	{"label", "use --tag-output"},
	{"mpi", "leave it out, since volley run is the ranks' launcher"},
}

// adviseOnFlag says what to use for a flag that volley lacks, given the words after it, or returns "".
func adviseOnFlag(name string, after []string) string {
	if slices.Contains([]string{"mca", "gmca", "omca", "prtemca", "pmixmca"}, name) {
		after = append(slices.Clone(after[:min(len(after), 2)]), "", "")
		return adviseOnMCA(after[0], after[1])
	}
	for _, row := range flagAdvice {
		if slices.Contains(strings.Fields(row.names), name) {
			return row.advice
		}
	}
	if letters := strings.TrimRight(name, "0123456789"); letters != name && slices.Contains([]string{"n", "np", "ppn"}, letters) {
		return fmt.Sprintf("use -%s %s, with a space", letters, name[len(letters):])
	}
	return ""
}

// The flags that stand for Open MPI's parameters, by the parameters' names. %s is the value.
var mcaAdvice = []struct{ names, advice string }{
	{"btl_tcp_if_include oob_tcp_if_include", "--param tcp_if=%s"},
	{"btl_tcp_if_exclude oob_tcp_if_exclude", "--param tcp_if=^%s"},
	{"btl_tcp_links", "--param tcp_links=%s"},
	{"btl_tcp_port_min_v4 btl_tcp_port_range_v4 oob_tcp_dynamic_ipv4_ports oob_tcp_static_ipv4_ports", "--param tcp_ports=FIRST-LAST"},
	{"btl_openib_if_include", "--param verbs_devices=%s"},
	{"btl_openib_if_exclude", "--param verbs_devices=^%s"},
	{"btl_openib_gid_index", "--param verbs_gid=%s"},
	{"btl_openib_pkey", "--param verbs_pkey=%s"},
	{"btl_openib_ib_service_level", "--param verbs_service_level=%s"},
	{"btl_vader_eager_limit btl_sm_eager_limit", "--param shm_eager_limit=%s"},
	{"btl_vader_single_copy_mechanism btl_sm_single_copy_mechanism smsc", "--param shm_single_copy=on or off"},
	{"mtl_ofi_provider_include opal_common_ofi_provider_include", "--param ofi_provider=%s"},
	{"pml_ucx_devices", "--param ucx_devices=%s"},
	{"pml_ucx_tls", "--param ucx_tls=%s"},
	{"pml_monitoring_enable", "--param monitor=on"},
	{"pml_monitoring_filename", "--param monitor_file=%s"},
	{"mpi_yield_when_idle", "--param wait=adaptive or spin"},
	{"btl_base_verbose pml_base_verbose mtl_base_verbose", "--param verbose=on"},
	{"mpi_ft_enable orte_enable_recovery", "--ft"},
	{"plm_rsh_agent plm_ssh_agent orte_rsh_agent", "--launch-agent %q"},
	{"plm_rsh_args plm_ssh_args", `--launch-agent "ssh %s"`},
	{"orte_default_hostfile prte_default_hostfile", "--hostfile %s"},
	{"rmaps_base_mapping_policy rmaps_default_mapping_policy", "--map-by %s"},
	{"rmaps_base_oversubscribe", "--oversubscribe, which is the default"},
	{"hwloc_base_binding_policy hwloc_default_binding_policy", "--bind-to %s"},
	{"hwloc_base_report_bindings", "--report-bindings"},
	{"mca_base_env_list", "-x for each variable"},
}

// Open MPI's transports that volley has under another name.
var transportNames = map[string]string{"vader": "shm", "sm": "shm", "openib": "verbs"}

func adviseOnMCA(name, value string) string {
	for _, row := range mcaAdvice {
		if slices.Contains(strings.Fields(row.names), name) {
			return "use " + strings.NewReplacer("%s", value, "%q", fmt.Sprintf("%q", value)).Replace(row.advice)
		}
	}
	switch {
	case name == "pml" && value == "ucx":
		name = "mtl"
	case name == "btl":
		list, exclude := strings.CutPrefix(value, "^")
		names := strings.Split(list, ",")
		for i, transport := range names {
			names[i] = cmp.Or(transportNames[transport], transport)
		}
		value = strings.Join(names, ",")
		if exclude {
			value = "^" + value
		}
	}
	_, unknown, err := param.Resolve(param.Setting{Name: name, Value: value})
	switch {
	case err != nil:
		return fmt.Sprintf("use --param %s, with a value that `volley info` lists", name)
	case unknown == nil:
		return fmt.Sprintf("use --param %s=%s", name, value)
	}
	return fmt.Sprintf("volley has no parameter for %.80q, so leave it out; `volley info` lists those that --param sets", name)
}
