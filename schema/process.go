package schema

// Level is how much evidence a process recorded.
type Level string

// The levels.
const (
	LevelNone   Level = "none"
	LevelDigest Level = "digest"
	LevelAuto   Level = "auto"
	LevelFull   Level = "full"
)

// Process is the manifest of one recorded process.
type Process struct {
	FormatVersion int    `json:"format_version"`
	Name          string `json:"name"` // the base name of its files

	Rank int64 `json:"rank"` // in MPI_COMM_WORLD; -1 if it never learned it
	Size int64 `json:"size"`
	// Job tells apart the launches that share a folder, as far as the launcher's variables do.
	Job      string   `json:"job"`
	Host     string   `json:"host"`
	PID      int64    `json:"pid"`
	ParentID int64    `json:"parent_pid"`
	Command  []string `json:"command"`
	Launch   string   `json:"launch,omitempty"` // the command given to "verbatim record"
	Kernel   string   `json:"kernel"`
	Level    Level    `json:"level"`

	// Clock is equal for processes whose times can be compared directly. Adding ClockOffset to a time gives Unix time.
	Clock       string `json:"clock"`
	ClockOffset int64  `json:"clock_offset_ns"`
	Start       int64  `json:"start_ns"`
	End         int64  `json:"end_ns"`
	// Ending is "finalized", "exited" or else why its trace is incomplete. It is empty for a
	// process that was killed.
	Ending string `json:"ending"`

	// DirectedRounding is set if the process made a call while its rounding mode was up, down or towards zero.
	DirectedRounding bool `json:"directed_rounding,omitempty"`

	Threads   int64             `json:"threads"` // that made recorded calls
	Calls     map[string]int64  `json:"calls"`   // how often each function was called
	Rows      Rows              `json:"rows"`
	Libraries map[string]string `json:"libraries"` // versions, by the names MPI, UCX and libfabric
	Modules   []Module          `json:"modules"`
	Settings  map[string]string `json:"settings"`
	GPUs      []GPU             `json:"gpus,omitempty"` // those whose memory it used for communication
	Omissions Omissions         `json:"omissions,omitzero"`
	// UCP lists its workers and endpoints, so that peers can be paired before any event is read.
	UCP []string `json:"ucp,omitempty"`
	// FabricEndpoints lists the libfabric endpoints that it enabled, for the same reason.
	FabricEndpoints []FabricEndpoint `json:"fabric_endpoints,omitempty"`
	// Memberships lists its places in NCCL's communicators, whose members do not know each other.
	Memberships []Membership `json:"memberships,omitempty"`
}

// GPU is a device that a process used.
type GPU struct {
	Ordinal int64  `json:"ordinal"` // as the process numbers it
	Vendor  string `json:"vendor"`  // "cuda" or "hip"
	Name    string `json:"name"`
	Bus     string `json:"bus"`    // its PCI address, which is equal for ranks of one host that share it
	Driver  string `json:"driver"` // the version of CUDA's driver interface, or of HIP
	// KernelDriver is the version of the nvidia or amdgpu module, if it gives one.
	KernelDriver string `json:"kernel_driver,omitempty"`
}

// Endings of a process that was recorded to its end.
const (
	EndingFinalized = "finalized"
	EndingExited    = "exited"
)

// EndingRunning is the ending of a process whose journal was read while it was being written.
const EndingRunning = "it is still running"

// Rows is the size of a process's tables. A reader refuses tables that disagree with it.
type Rows struct {
	Events       int64 `json:"events"`
	Snapshots    int64 `json:"snapshots"`
	Completions  int64 `json:"completions"`
	PayloadBytes int64 `json:"payload_bytes"`
}

// Module is an executable or a shared library that a process had loaded.
type Module struct {
	Path    string `json:"path"`
	BuildID string `json:"build_id,omitempty"`
}
