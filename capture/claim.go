package capture

// #include "journal.h"
import "C"

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/verbatim-hpc/verbatim/internal/private"
	"github.com/verbatim-hpc/verbatim/schema"
)

// When each rank runs under its own "verbatim record", all of them must agree on whether the folder holds an earlier
// trace: if only some refuse to start, the others wait for them in MPI_Init. They cannot communicate, and listing the
// whole folder from every rank would not scale. So each writes its launch's id to the claim file before it starts its
// rank, and reads only a few of the folder's entries.

const (
	claimFile       = C.JOURNAL_CLAIM
	processesFolder = "processes"
)

// contents is what a trace folder holds, judged by a sample of its entries.
type contents int

const (
	holdsNothing       contents = iota
	holdsEmptyJournals          // journals of ranks that have not returned from MPI_Init
	holdsCalls
)

// someEntries returns a few names in a folder, at a cost that does not depend on how many there are.
func someEntries(path string) []string {
	folder, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = folder.Close() }()
	names, _ := folder.Readdirnames(16)
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, ".") })
}

func contentsOf(dir string) contents {
	found := holdsNothing
	for _, name := range someEntries(filepath.Join(dir, journalsFolder)) {
		if !slices.Contains([]string{journalSuffix, ".chapter", ".summary", ".tail", ".checked"}, filepath.Ext(name)) {
			continue
		}
		found = holdsEmptyJournals
		if filepath.Ext(name) == ".tail" {
			continue // a rank that waits in MPI_Init has one
		}
		info, err := os.Stat(filepath.Join(dir, journalsFolder, name))
		if err == nil && info.Size() > C.sizeof_struct_journal_header {
			return holdsCalls
		}
	}
	// A journal is removed only after its manifest appears, so checking the journals first cannot miss both.
	if len(someEntries(filepath.Join(dir, processesFolder))) > 0 {
		return holdsCalls
	}
	return found
}

func readClaim(dir string) (claimant launch) {
	text, _ := os.ReadFile(filepath.Join(dir, claimFile))
	claimant.id, claimant.slurmJob, _ = strings.Cut(string(text), "\n")
	return claimant
}

// holdsEarlierTrace reports whether dir holds the trace of another launch. Other ranks of this launch do not count, nor
// do earlier steps of the same Slurm job.
func holdsEarlierTrace(dir string, own launch) bool {
	// Read the claim last: if this launch wrote any of the contents, it wrote the claim before them.
	found, claimant := contentsOf(dir), readClaim(dir)
	switch {
	case found == holdsNothing, own.id != "" && claimant.id == own.id:
		return false
	case own.slurmJob != "" && (claimant.slurmJob == own.slurmJob || hasStepOf(dir, own.slurmJob)):
		return false
	}
	// No rank returns from MPI_Init before all have started, so recorded calls belong to another launch, even one that
	// left no claim.
	return found == holdsCalls || claimant.id != "" || !own.wrapsOneRank()
}

// hasStepOf reports whether dir holds a step of the Slurm job. It reads a manifest, since a job that preloads the
// recorder without "verbatim record" leaves no claim.
func hasStepOf(dir, slurmJob string) bool {
	for _, file := range someEntries(filepath.Join(dir, processesFolder)) {
		if name, isManifest := strings.CutSuffix(file, ".json"); isManifest {
			process, err := schema.ReadProcess(dir, name)
			return err == nil && slices.Contains(strings.Fields(process.Job), "SLURM_JOB_ID="+slurmJob)
		}
	}
	return false
}

// claim makes the folder, and marks it as this launch's.
func claim(dir string, own launch) error {
	if err := private.MakeFolder(dir); err != nil {
		return err
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return fmt.Errorf("cannot write to %s: %w", dir, err)
	}
	if claimant := readClaim(dir); claimant.id == own.id && claimant.slurmJob == own.slurmJob {
		return nil
	}
	return private.ReplaceFile(filepath.Join(dir, claimFile), []byte(own.id+"\n"+own.slurmJob))
}
