package schema

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/parquet-go/parquet-go"

	"github.com/verbatim-hpc/verbatim/schema/internal/table"
)

// A process's payloads are one stream of bytes, cut into rows of equal size with a page each, so
// that any range can be read without the rest.
const (
	pieceSize      = 64 << 10
	piecesPerGroup = 64
	// The processes of a trace share one cache of pieces. It has 12 MiB for each, and at most 128 MiB.
	cachedPiecesPerProcess, maxCachedPieces = 192, 2048
	// maxJoinedBytes limits one payload, since a small file of compressed zeros could otherwise exhaust a reader's
	// memory.
	maxJoinedBytes = 1 << 30
)

var payloadSchema = parquet.NewSchema("row", parquet.Group{
	"bytes": parquet.Encoded(parquet.Leaf(parquet.ByteArrayType), &parquet.Plain),
	"start": parquet.Int(64),
})

type payloadWriter struct {
	file   *table.File
	piece  []byte
	pieces int64
}

func newPayloadWriter(output io.Writer) *payloadWriter {
	return &payloadWriter{file: table.NewFile(output, payloadSchema, parquet.SkipPageBounds("bytes"))}
}

func (w *payloadWriter) write(data []byte) error {
	for len(data) > 0 {
		room := min(pieceSize-len(w.piece), len(data))
		w.piece, data = append(w.piece, data[:room]...), data[room:]
		if len(w.piece) == pieceSize {
			if err := w.writePiece(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *payloadWriter) writePiece() error {
	columns := w.file.ColumnWriters()
	_, bytesErr := columns[0].WriteRowValues([]parquet.Value{parquet.ByteArrayValue(w.piece)})
	_, startErr := columns[1].WriteRowValues([]parquet.Value{parquet.Int64Value(w.pieces * pieceSize)})
	if err := errors.Join(bytesErr, startErr, columns[0].Flush()); err != nil {
		return err
	}
	w.piece = w.piece[:0]
	w.pieces++
	if w.pieces%piecesPerGroup == 0 {
		return w.file.Flush()
	}
	return nil
}

func (w *payloadWriter) close() error {
	if len(w.piece) > 0 {
		if err := w.writePiece(); err != nil {
			return err
		}
	}
	return w.file.Close()
}

type pieceKey struct {
	payloads *Payloads
	index    int64
}

// piece is one row of a process's payloads. It never changes, so goroutines can share it.
type piece struct {
	index int64
	bytes []byte
}

type pieceCache = lru.Cache[pieceKey, *piece]

// Payloads reads the bytes that a process's snapshots refer to. It is safe for concurrent use.
type Payloads struct {
	path  string
	size  int64
	cache *pieceCache
	// last is the piece that was read last, which answers most calls without a lock.
	last atomic.Pointer[piece]

	reading sync.Mutex // guards file
	file    *table.Blobs
}

// Bytes returns length bytes from start. The caller must not change them.
func (p *Payloads) Bytes(start, length int64) ([]byte, error) {
	if start < 0 || length < 0 || length > p.size-start {
		return nil, damaged(p.path, fmt.Errorf("it has no bytes %d to %d", start, start+length))
	}
	if length > maxJoinedBytes {
		return nil, fmt.Errorf("%s has a payload of %d bytes, and the limit is %d", p.path, length, maxJoinedBytes)
	}
	var joined []byte
	for int64(len(joined)) < length {
		at := start + int64(len(joined))
		piece, err := p.piece(at / pieceSize)
		if err != nil {
			return nil, damaged(p.path, err)
		}
		piece = piece[at%pieceSize:]
		piece = slices.Clip(piece[:min(int64(len(piece)), length-int64(len(joined)))])
		if int64(len(piece)) == length {
			return piece, nil
		}
		joined = append(slices.Grow(joined, int(min(length-int64(len(joined)), 64<<20))), piece...)
	}
	return joined, nil
}

func (p *Payloads) piece(index int64) ([]byte, error) {
	if last := p.last.Load(); last != nil && last.index == index {
		return last.bytes, nil
	}
	found, cached := p.cache.Get(pieceKey{p, index})
	if !cached {
		data, err := p.readPiece(index)
		if err != nil {
			return nil, err
		}
		found = &piece{index, data}
		p.cache.Add(pieceKey{p, index}, found)
	}
	p.last.Store(found)
	return found.bytes, nil
}

func (p *Payloads) readPiece(index int64) (piece []byte, err error) {
	p.reading.Lock()
	defer p.reading.Unlock()
	if p.file == nil {
		p.file, err = table.OpenBlobs(p.path)
		if err != nil {
			return nil, err
		}
	}
	piece, err = p.file.Read(index)
	if err != nil {
		return nil, err
	}
	if int64(len(piece)) != min(pieceSize, p.size-index*pieceSize) {
		return nil, fmt.Errorf("row %d has %d bytes", index, len(piece))
	}
	return piece, nil
}
