package capture

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"

	"github.com/verbatim-hpc/verbatim/capture/internal/splice"
	"github.com/verbatim-hpc/verbatim/capture/internal/symbols"
	"github.com/verbatim-hpc/verbatim/internal/private"
	"github.com/verbatim-hpc/verbatim/schema"
)

// summary replaces the discarded chapters of a journal. It is the converter's state after reading them, so that
// conversion can resume at the next chapter. Its file is a CRC-32 followed by its gob encoding.
type summary struct {
	Position  int64 // of the first remaining chapter
	DataStart int64 // the number of discarded payload bytes
	LastSeq   int64
	Process   schema.Process
	Sites     []schema.Site
	Names     map[int64]string // of the operations, by number
	Short     shortState
	Brief     briefState
	Open      map[int64]string       // by Seq: the operation names of Heads
	Heads     map[int64]schema.Event // by Seq: the calls that have not returned
	History   []byte                 // an encoded splice.History
}

// readSummary returns nil if the file does not exist.
func readSummary(path string) (*summary, error) {
	contents, err := os.ReadFile(path)
	if err != nil {
		return nil, ignore(err, fs.ErrNotExist)
	}
	s := &summary{Process: newProcess()}
	if len(contents) < crc32.Size || crc32.ChecksumIEEE(contents[crc32.Size:]) != binary.LittleEndian.Uint32(contents) {
		return nil, errors.New("its summary is damaged")
	}
	s.Process.Rank = 0 // gob omits a zero, which would leave newProcess's -1
	return s, gob.NewDecoder(bytes.NewReader(contents[crc32.Size:])).Decode(s)
}

func (s *summary) write(path string) error {
	contents := bytes.NewBuffer(make([]byte, crc32.Size))
	if err := gob.NewEncoder(contents).Encode(s); err != nil {
		return err
	}
	binary.LittleEndian.PutUint32(contents.Bytes(), crc32.ChecksumIEEE(contents.Bytes()[crc32.Size:]))
	return private.ReplaceFile(path, contents.Bytes())
}

// resume starts reading at the oldest remaining chapter, and returns the summary of the discarded ones, which may be
// empty.
func (j *journal) resume() (*summary, error) {
	if err := j.start(); err != nil {
		return nil, err
	}
	past, err := readSummary(j.summaryPath())
	if past == nil || err != nil {
		return &summary{Process: newProcess()}, err
	}
	if err := j.openChapter(past.Position); err != nil {
		return nil, fmt.Errorf("%w: %s", errDiscarded, j.chapterPath(past.Position))
	}
	return past, nil
}

// converter returns a converter that continues where the summary ends.
func (s *summary) converter(output sink, resolver *symbols.Resolver) *converter {
	c := newConverter(output, resolver)
	c.process = s.Process
	c.sites = s.Sites
	c.brief = s.Brief
	c.lastSeq = s.LastSeq
	c.dataStart = s.DataStart
	c.short = s.Short.clone()
	output.SetJobSize(c.process.Size)
	for number, name := range s.Names {
		c.operations[number] = schema.Lookup(name)
	}
	for seq, head := range s.Heads {
		head.Operation = schema.Lookup(s.Open[seq])
		if head.Operation != nil {
			c.open[seq] = head
		}
	}
	return c
}

// historySink is a sink that keeps only the history.
type historySink struct {
	*splice.History
	written int64
	recent  []byte // the payloads of the call that is being converted
}

func (h *historySink) SetJobSize(ranks int64) { h.Size = ranks }

func (h *historySink) WritePayload(data []byte) (int64, error) {
	h.recent, h.written = append(h.recent, data...), h.written+int64(len(data))
	return h.written - int64(len(data)), nil
}

func (h *historySink) Write(event *schema.Event) error {
	err := h.Add(event, func(start, length int64) ([]byte, error) {
		start -= h.written - int64(len(h.recent))
		if start < 0 || length > int64(len(h.recent))-start {
			return nil, errMalformed
		}
		return h.recent[start : start+length], nil
	})
	if event.Phase&schema.PhaseExit != 0 && event.Operation.Kind != schema.KindDefinition {
		h.recent = h.recent[:0]
	}
	return err
}

// extend reads input up to position, which is the start of a later chapter, and returns the summary of the journal up
// to there.
func (s *summary) extend(input *journal, position int64) (*summary, error) {
	history, err := splice.Decode(s.History)
	if err != nil {
		return nil, err
	}
	output := &historySink{History: history}
	c := s.converter(output, symbols.NewResolver())
	for input.recordPosition() < position {
		first, body, err := input.next()
		if err == nil {
			err = c.record(first, body)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := c.flushEntered(); err != nil {
		return nil, err
	}
	next := &summary{
		Position: position, DataStart: s.DataStart + output.written, LastSeq: c.lastSeq, Process: c.process, Sites: c.sites, Brief: c.brief,
		Short: c.short, Names: map[int64]string{}, Open: map[int64]string{}, Heads: map[int64]schema.Event{},
	}
	for number, operation := range c.operations {
		next.Names[number] = operation.Name
	}
	for seq, head := range c.open {
		next.Open[seq], head.Operation = head.Operation.Name, nil
		next.Heads[seq] = head
	}
	next.History, err = history.Encode()
	return next, err
}
