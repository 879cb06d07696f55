package replay

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/schema"
)

// excerpt copies some of one process's calls into another trace.
type excerpt struct {
	trace    *schema.Trace
	process  *schema.Process
	calls    map[int64]bool // the calls to keep, by Seq; nil for all
	payloads bool
	// rename returns the redacted form of a file's path.
	rename func(path string) string

	input       *schema.Payloads
	output      *schema.Writer
	handles     map[int64]bool  // the definitions that are kept
	patched     map[int64]bool  // the allocations whose snapshots are dropped from now on
	currentCall map[int64]int64 // the call that each thread is in
	// skippedChanges has, by allocation and offset, the latest change to each block that was recorded only at omitted
	// calls. Snapshots are incremental, so these changes are added to the next snapshot that is kept.
	skippedChanges map[int64]map[int64]schema.Snapshot
}

func (e *excerpt) write(dir, name string, scrub func(*schema.Process, []schema.Site)) (err error) {
	sites, err := e.trace.Sites(e.process)
	if err != nil {
		return err
	}
	e.input, err = e.trace.Payloads(e.process)
	if err != nil {
		return err
	}
	e.output, err = schema.Create(dir, name)
	if err != nil {
		return err
	}
	defer e.output.Abandon()
	e.handles = map[int64]bool{}
	e.currentCall = map[int64]int64{}
	e.skippedChanges = map[int64]map[int64]schema.Snapshot{}
	e.patched = map[int64]bool{}
	used := map[int64]schema.Site{}
	err = lower.ReadEvents(e.trace, e.process, func(event *schema.Event) error {
		// A patch is relative to earlier bytes that the excerpt may lack, so drop its memory's snapshots from here on.
		for _, s := range event.Snapshots {
			if s.Part == schema.PartPatch && (e.calls != nil || !e.payloads) {
				e.patched[s.Owner] = true
			}
		}
		if !e.keeps(event) {
			e.keepSkippedChanges(event)
			return nil
		}
		if site, known := sites[event.Site]; known {
			used[event.Site] = site
		}
		return e.copy(*event)
	})
	if err != nil {
		return err
	}
	process, list := *e.process, slices.Collect(maps.Values(used))
	scrub(&process, list)
	return e.output.Close(process, list)
}

func (e *excerpt) keepsCall(seq int64) bool { return e.calls == nil || e.calls[seq] }

// keeps reports whether an event belongs in the excerpt. It must see every event, in order.
func (e *excerpt) keeps(event *schema.Event) bool {
	switch kind := event.Operation.Kind; {
	case event.Operation == schema.Undefine:
		wasKept := e.handles[event.Handle]
		delete(e.handles, event.Handle)
		delete(e.skippedChanges, event.Handle)
		return wasKept
	case kind == schema.KindDefinition:
		maker := e.currentCall[event.Thread]
		e.handles[event.Handle] = maker == 0 || e.keepsCall(maker) || event.Operation == schema.DefineElement
		return e.handles[event.Handle]
	case e.calls != nil && event.Operation.Layer == schema.LayerOFI && e.calls[event.Parent]:
		e.calls[event.Seq] = true
	case e.calls == nil || event.Parent != 0:
	case kind == schema.KindInit || kind == schema.KindFinalize:
		e.calls[event.Seq] = true
	}
	if event.Phase == schema.PhaseEntry && e.currentCall[event.Thread] == 0 {
		e.currentCall[event.Thread] = event.Seq
	} else if e.currentCall[event.Thread] == event.Seq {
		e.currentCall[event.Thread] = 0
	}
	return e.keepsCall(event.Seq)
}

func hasChangedBlocks(s *schema.Snapshot) bool {
	return s.Side == schema.SideExposed && (s.Part == schema.PartChanged || s.Part == schema.PartChangedDigests)
}

func (e *excerpt) keepSkippedChanges(event *schema.Event) {
	for _, s := range event.Snapshots {
		if !hasChangedBlocks(&s) || !e.handles[s.Owner] || s.Data == schema.NoData {
			continue
		}
		if e.skippedChanges[s.Owner] == nil {
			e.skippedChanges[s.Owner] = map[int64]schema.Snapshot{}
		}
		for at := int64(0); at < s.Length; at += schema.BlockSize {
			block := s
			block.Offset = s.Offset + at
			block.Length = min(schema.BlockSize, s.Length-at)
			block.Marks = s.Marks &^ schema.MarkAtExit
			block.Data += at
			if s.Part == schema.PartChangedDigests {
				block.Data = s.Data + at/schema.BlockSize*8
			}
			e.skippedChanges[s.Owner][block.Offset] = block
		}
	}
}

func (e *excerpt) copy(event schema.Event) (err error) {
	var snapshots []schema.Snapshot
	for _, s := range event.Snapshots {
		if s.Side != schema.SideExposed && e.keepsCall(s.Owner) {
			snapshots = append(snapshots, s)
		} else if s.Side == schema.SideExposed && e.handles[s.Owner] && !e.patched[s.Owner] {
			for _, offset := range slices.Sorted(maps.Keys(e.skippedChanges[s.Owner])) {
				snapshots = append(snapshots, e.skippedChanges[s.Owner][offset])
			}
			delete(e.skippedChanges, s.Owner)
			snapshots = append(snapshots, s)
		}
	}
	for i := 0; i < len(snapshots) && err == nil; i++ {
		err = e.copyData(&snapshots[i])
	}
	event.Snapshots = snapshots
	event.Completions = slices.DeleteFunc(slices.Clone(event.Completions), func(c schema.Completion) bool { return !e.keepsCall(c.Request) })
	if event.Operation == schema.DefineFile {
		e.renameFile(&event)
	}
	if event.Operation.Kind == schema.KindWatch && !e.payloads {
		event.Args = slices.Clone(event.Args)
		clear(event.List(schema.RoleValue))
	}
	return errors.Join(err, e.output.Write(&event))
}

func (e *excerpt) renameFile(definition *schema.Event) {
	var path []byte
	for _, value := range definition.List(schema.RolePath) {
		path = append(path, byte(value))
	}
	var renamed []int64
	for _, letter := range []byte(e.rename(string(path))) {
		renamed = append(renamed, int64(letter))
	}
	mode := definition.Arg(schema.RoleMode)
	definition.Args = nil
	definition.SetList(schema.RolePath, renamed...)
	definition.SetList(schema.RoleMode, mode)
}

// copyData copies a snapshot's bytes if payloads are kept. Otherwise it keeps only the block digests of a window
// snapshot.
func (e *excerpt) copyData(s *schema.Snapshot) error {
	if s.Data == schema.NoData || !e.payloads && !hasChangedBlocks(s) {
		s.Data = schema.NoData
		return nil
	}
	data, err := e.input.Bytes(s.Data, s.DataLength())
	if err != nil {
		return err
	}
	if s.Part == schema.PartChanged {
		var digests []byte
		s.Digest = 0
		for at := int64(0); at < s.Length; at += schema.BlockSize {
			digest := schema.Digest(data[at:min(at+schema.BlockSize, s.Length)], s.Offset+at)
			s.Digest, digests = s.Digest+digest, binary.LittleEndian.AppendUint64(digests, digest)
		}
		if !e.payloads {
			s.Part, data = schema.PartChangedDigests, digests
		}
	}
	s.Data, err = e.output.WritePayload(data)
	return err
}
