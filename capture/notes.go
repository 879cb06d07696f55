package capture

import (
	"slices"
	"strconv"
	"strings"

	"github.com/verbatim-hpc/verbatim/schema"
)

func newProcess() schema.Process {
	return schema.Process{Rank: -1, Libraries: map[string]string{}, Settings: map[string]string{}}
}

// applyNote adds the key and value of a note record to a manifest.
func applyNote(process *schema.Process, key, value string) {
	texts := map[string]*string{
		"host": &process.Host, "kernel": &process.Kernel, "launch": &process.Launch,
		"clock": &process.Clock, "ending": &process.Ending, "level": (*string)(&process.Level),
		"selected_ranks": &process.Omissions.Ranks, "selected_sizes": &process.Omissions.Sizes,
	}
	numbers := map[string]*int64{
		"rank": &process.Rank, "size": &process.Size, "pid": &process.PID,
		"parent_pid": &process.ParentID, "clock_offset": &process.ClockOffset,
	}
	name, named, _ := strings.Cut(value, "=")
	switch {
	case texts[key] != nil:
		*texts[key] = strings.TrimSpace(value)
	case numbers[key] != nil:
		*numbers[key], _ = strconv.ParseInt(value, 10, 64)
	case key == "job":
		process.Job = strings.TrimSpace(process.Job + " " + value)
	case key == "directed_rounding":
		process.DirectedRounding = true
	case key == "argument":
		process.Command = append(process.Command, value)
	case key == "setting" && name == forkAgent && strings.Contains(named, "verbatim-start"): // set by forOpenMPI, not by the user
	case key == "setting":
		process.Settings[name] = named
	case key == "library":
		process.Libraries[name] = strings.TrimSpace(named)
	case key == "module":
		if module := (schema.Module{Path: named, BuildID: name}); !slices.Contains(process.Modules, module) {
			process.Modules = append(process.Modules, module)
		}
	case key == "membership":
		process.Memberships = append(process.Memberships, schema.ParseMembership(value))
	case key == "ofi":
		process.FabricEndpoints = append(process.FabricEndpoints, schema.ParseFabricEndpoint(value))
	case key == "provider":
		addProvider(process, value)
	case key == "ucp":
		process.UCP = append(process.UCP, value)
	case key == "gpu":
		addGPU(process, value)
	case key == "gpu_kernel_driver" && len(process.GPUs) > 0:
		process.GPUs[len(process.GPUs)-1].KernelDriver = strings.TrimSpace(value)
	}
}

func addProvider(process *schema.Process, provider string) {
	switch known := process.Libraries[schema.LibraryProviders]; {
	case known == "":
		process.Libraries[schema.LibraryProviders] = provider
	case !slices.Contains(strings.Split(known, ", "), provider):
		process.Libraries[schema.LibraryProviders] = known + ", " + provider
	}
}

// addGPU reads an ordinal, a vendor, a driver, a bus and a name, separated by tabs.
func addGPU(process *schema.Process, note string) {
	fields := strings.SplitN(note, "\t", 5)
	if len(fields) < 5 {
		return
	}
	gpu := schema.GPU{Vendor: fields[1], Driver: fields[2], Bus: fields[3], Name: fields[4]}
	gpu.Ordinal, _ = strconv.ParseInt(fields[0], 10, 64)
	if !slices.Contains(process.GPUs, gpu) {
		process.GPUs = append(process.GPUs, gpu)
	}
}
