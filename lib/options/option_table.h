/*
 * Every option, once. Define OPTION before including this file.
 *
 * OPTION(ID, type, members of struct option_row...)
 *
 * docs/settings.md explains each. In YAML, "profiler" is DFTracer 1's name for "tracer".
 */
/* clang-format off */
OPTION(OUTPUT, PATH, .flag = "--output", .letter = 'o', .value = "PREFIX", .commands = FOR_RECORDING,
       .field = "output", .variable = "DFTRACER_LOG_FILE", .yaml = "tracer.log_file",
       .help = "write PREFIX-APP-PID.pfw.gz; ./trace by default")
OPTION(DATA_DIR, FOLDERS, .flag = "--data-dir", .letter = 'd', .value = "DIR", .commands = FOR_RECORDING,
       .field = "data_dir", .variable = "DFTRACER_DATA_DIR", .yaml = "tracer.data_dirs",
       .help = "record only files under DIR; repeatable, or \"all\"\n"
               "without it: every file but the system's and the interpreter's")
OPTION(COMPRESS, SWITCH, .flag = "--no-compress", .commands = FOR_RECORDING,
       .field = "compress", .variable = "DFTRACER_TRACE_COMPRESSION", .yaml = "tracer.compression",
       .help = "write plain .pfw files")
OPTION(LAYERS, LAYERS, .flag = "--layers", .value = "LIST", .commands = FOR_RECORDING,
       .field = "layers", .variable = "DFTRACER_LAYERS", .yaml = "features.layers",
       .help = "also record these layers, with commas between them")
OPTION(DURATION, TIME, .flag = "--duration", .value = "TIME", .commands = FOR_RECORDING,
       .field = "duration",
       .help = "stop recording after TIME: 30, 500ms, 5m, 2h")
OPTION(AGGREGATE, TIME, .flag = "--aggregate", .value = "INTERVAL", .commands = FOR_RECORDING,
       .field = "aggregate", .variable = "DFTRACER_AGGREGATE", .yaml = "features.aggregate",
       .help = "write only totals by file and call, each INTERVAL")
OPTION(MIN_DURATION, TIME, .flag = "--min-duration", .value = "TIME", .commands = FOR_RECORDING,
       .field = "min_duration", .variable = "DFTRACER_MIN_DURATION", .yaml = "features.min_duration",
       .help = "keep slower calls whole, and total the rest")
OPTION(SUM_REGIONS, SWITCH, .flag = "--sum-regions", .commands = FOR_RECORDING,
       .field = "sum_regions", .variable = "DFTRACER_SUM_REGIONS", .yaml = "features.sum_regions",
       .help = "with either of those, total regions too")
OPTION(SUMMARY, SWITCH, .flag = "--summary", .commands = FOR_RECORDING & ~FOR_WHY, .field = "summary",
       .help = "write only one small summary, PREFIX-HOST.pfw.gz")
OPTION(MOUNTS, WORD, .flag = "--mounts", .value = "LIST", .commands = FOR_RECORDING & ~FOR_WHY,
       .field = "mounts",
       .help = "summarise only these mount points or types: /scratch,nfs*")
OPTION(SKIP_MOUNTS, WORD, .flag = "--skip-mounts", .value = "LIST", .commands = FOR_RECORDING & ~FOR_WHY,
       .field = "skip_mounts",
       .help = "leave these out of the summary")
OPTION(MIN_WAIT, TIME, .flag = "--min-wait", .value = "TIME", .commands = FOR_RECORDING,
       .field = "min_wait", .variable = "DFTRACER_MIN_WAIT", .yaml = "features.min_wait", .fallback = "1ms",
       .help = "keep longer waits whole, with a stack; 1ms by default")
OPTION(SAMPLE_RATE, WORD, .flag = "--sample-rate", .value = "HZ", .commands = FOR_RECORDING,
       .field = "sample_rate", .variable = "DFTRACER_SAMPLE_RATE", .yaml = "features.sample_rate", .fallback = "49",
       .help = "stacks of each running thread a second; 49 by default")
OPTION(KEEP_LAST, TIME, .flag = "--keep-last", .value = "TIME", .commands = FOR_RECORDING,
       .field = "keep_last", .variable = "DFTRACER_KEEP_LAST", .yaml = "features.keep_last",
       .help = "hold the last TIME, and write nothing until a dump")
OPTION(KEEP_MEMORY, WORD, .flag = "--keep-memory", .value = "SIZE", .commands = FOR_RECORDING,
       .field = "keep_memory", .variable = "DFTRACER_KEEP_MEMORY", .yaml = "features.keep_memory", .fallback = "64M",
       .help = "hold at most SIZE for that; 64M by default")
OPTION(DUMP_ON, TRIGGERS, .flag = "--dump-on", .value = "LIST", .commands = FOR_RECORDING,
       .field = "dump_on", .variable = "DFTRACER_DUMP_ON", .yaml = "features.dump_on",
       .help = "dump by itself on any of these\n"
               "slow=TIME, stall=TIME, silence=TIME, signal, time-limit, end")
OPTION(DUMP_PAUSE, TIME, .flag = "--dump-pause", .value = "TIME", .commands = FOR_RECORDING,
       .field = "dump_pause", .variable = "DFTRACER_DUMP_PAUSE", .yaml = "features.dump_pause",
       .help = "the least time between two such dumps\nby default, the time that is held")
OPTION(MAX_DUMPS, WORD, .flag = "--max-dumps", .value = "N", .commands = FOR_RECORDING,
       .field = "max_dumps", .variable = "DFTRACER_MAX_DUMPS", .yaml = "features.max_dumps", .fallback = "10",
       .help = "make at most N such dumps; 10 by default")
OPTION(SPOOL, FOLDER, .flag = "--spool", .value = "DIR", .commands = FOR_RECORDING,
       .field = "spool", .variable = "DFTRACER_SPOOL", .yaml = "tracer.spool", .setting = "spool",
       .help = "write in DIR, and move the files into place at the end")
OPTION(QUIET, SWITCH, .flag = "--quiet", .letter = 'q', .commands = FOR_RECORDING | FOR_STOP | FOR_DUMP,
       .help = "print no closing report, only warnings")

OPTION(ENABLE, SWITCH, .variable = "DFTRACER_ENABLE", .yaml = "enable")
OPTION(IO, NEGATED_SWITCH, .variable = "DFTRACER_DISABLE_IO", .yaml = "features.io.enable", .fallback = "1")
OPTION(POSIX, NEGATED_SWITCH, .variable = "DFTRACER_DISABLE_POSIX", .yaml = "features.io.posix", .fallback = "1")
OPTION(STDIO, NEGATED_SWITCH, .variable = "DFTRACER_DISABLE_STDIO", .yaml = "features.io.stdio")
OPTION(TIDS, NEGATED_SWITCH, .variable = "DFTRACER_DISABLE_TIDS", .yaml = "features.tid",
       .fallback = "1", .setting = "tids")
OPTION(CORE_AFFINITY, SWITCH, .variable = "DFTRACER_SET_CORE_AFFINITY", .yaml = "features.core_affinity",
       .fallback = "0", .setting = "core_affinity")
OPTION(TIME_METRIC, WORD, .variable = "DFTRACER_TIME_METRIC", .yaml = "tracer.time_metric", .fallback = "US")
OPTION(AGGREGATION, SWITCH, .variable = "DFTRACER_ENABLE_AGGREGATION", .yaml = "features.aggregation.enable")
OPTION(AGGREGATION_TYPE, WORD, .variable = "DFTRACER_AGGREGATION_TYPE", .yaml = "features.aggregation.type",
       .fallback = "FULL")
OPTION(AGGREGATION_FILE, PATH, .variable = "DFTRACER_AGGREGATION_FILE", .yaml = "features.aggregation.file")
OPTION(INTERVAL_MS, WORD, .variable = "DFTRACER_TRACE_INTERVAL_MS", .yaml = "features.interval",
       .fallback = "1000")

OPTION(PID, PID, .flag = "--pid", .value = "PID", .commands = FOR_START | FOR_STOP | FOR_DUMP | FOR_STACKS | FOR_WHY,
       .help = "that process and its descendants")
OPTION(CGROUP, CGROUP, .flag = "--cgroup", .value = "PATH", .commands = FOR_START,
       .help = "the processes in that cgroup, now and later")
OPTION(JOB, WORD, .flag = "--job", .value = "ID", .commands = FOR_START | FOR_STOP | FOR_DUMP | FOR_STACKS | FOR_WHY,
       .help = "that Slurm job\nstart and stop: on this node; dump, stacks and why: on all of its nodes")
OPTION(HERE, SWITCH, .flag = "--here", .commands = FOR_DUMP | FOR_STACKS | FOR_WHY,
       .help = "with --job, only this node")
OPTION(TIMEOUT, TIME, .flag = "--timeout", .value = "TIME", .commands = FOR_STACKS,
       .help = "read stacks for at most TIME; 800ms by default")
OPTION(ALL, SWITCH, .flag = "--all", .commands = FOR_STOP | FOR_DUMP,
       .help = "all of your recordings")
OPTION(JSON, SWITCH, .flag = "--json", .commands = FOR_STATUS | FOR_STACKS | FOR_WHY,
       .help = "print JSON, for scripts")
OPTION(SOCKET, PATH, .flag = "--socket", .value = "PATH", .commands = FOR_SERVE, .field = "socket",
       .help = "listen on PATH")
OPTION(CONFIG, PATH, .flag = "--config", .value = "FILE", .commands = FOR_SERVE,
       .help = "read the service's settings from FILE")
OPTION(RING_SIZE, WORD, .flag = "--ring-size", .value = "SIZE", .commands = FOR_SERVE, .field = "ring_size",
       .help = "the size of each ring buffer, such as 64M")
OPTION(METRICS_FILE, PATH, .flag = "--metrics-file", .value = "FILE", .commands = FOR_SERVE,
       .field = "metrics.file",
       .help = "keep Prometheus metrics in FILE, for node_exporter")
OPTION(HELP, SWITCH, .flag = "--help", .letter = 'h', .commands = FOR_ALL)

OPTION(INIT, UNUSED, .yaml = "tracer.init")
OPTION(LOG_LEVEL, UNUSED, .yaml = "tracer.log_level")
OPTION(LIBUV_THREADS, UNUSED, .yaml = "tracer.libuv_threads")
OPTION(METADATA, UNUSED, .yaml = "features.metadata")
OPTION(GOTCHA_PRIORITY, UNUSED, .yaml = "gotcha.priority")
OPTION(BIND_SIGNALS, UNUSED, .yaml = "internal.bind_signals")
OPTION(THROW_ERROR, UNUSED, .yaml = "internal.throw_error")
OPTION(WRITE_BUFFER_SIZE, UNUSED, .yaml = "internal.write_buffer_size")
/* clang-format on */
