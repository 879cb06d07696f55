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

// When each rank has its own "record", all must agree on whether the folder holds an earlier trace: if only some
// refuse, the others wait for them in MPI_Init. They cannot talk, and none may list the whole folder. So each
// writes its launch's id to the claim file before its rank starts, and reads only a few entries.

const (
	claimFile       = C.JOURNAL_CLAIM
	processesFolder = "processes"
)

type contents int

const (
	holdsNothing contents = iota
	holdsStarts           // journals of ranks that have not returned from MPI_Init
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
		found = holdsStarts
		if filepath.Ext(name) == ".tail" {
			continue // a rank that waits in MPI_Init has one
		}
		info, err := os.Stat(filepath.Join(dir, journalsFolder, name))
		if err == nil && info.Size() > C.sizeof_struct_journal_header {
			return holdsCalls
		}
	}
	// A journal is removed only after its manifest has appeared, so in this order neither is missed.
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

// holdsEarlierTrace allows for the other ranks of this launch, and for the earlier steps of one Slurm job.
func holdsEarlierTrace(dir string, own launch) bool {
	// The claim is read last, so that it is this launch's if any of the contents are.
	found, claimant := contentsOf(dir), readClaim(dir)
	switch {
	case found == holdsNothing, own.id != "" && claimant.id == own.id:
		return false
	case own.slurmJob != "" && (claimant.slurmJob == own.slurmJob || hasStepOf(dir, own.slurmJob)):
		return false
	}
	// No rank returns from MPI_Init before all have started, so calls are another launch's even if it left no claim.
	return found == holdsCalls || claimant.id != "" || !own.wrapsOneRank()
}

// hasStepOf tells by a manifest, since a bare preload leaves no claim.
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
