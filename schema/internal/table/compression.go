package table

import (
	"errors"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/compress/snappy"
	"github.com/parquet-go/parquet-go/format"
)

// fastSnappy is the codec of all tables. A job waits for its conversion, and zstd would take half of that time, for
// traces only about a tenth smaller. parquet-go's own Snappy encoder searches harder than this one, and so saves little
// time over zstd.
type fastSnappy struct{ snappy.Codec }

func (*fastSnappy) Encode(buffer, page []byte) ([]byte, error) {
	return s2.EncodeSnappy(buffer[:cap(buffer)], page), nil
}

// decompressors has a function for each codec that a release has written. None decodes more than the capacity of
// buffer.
var decompressors = map[format.CompressionCodec]func(buffer, page []byte) ([]byte, error){
	format.Uncompressed: func(_, page []byte) ([]byte, error) { return page, nil },
	format.Snappy:       decompressSnappy,
	format.Zstd:         decompressZstd,
}

var errPageLength = errors.New("a page is not as long as it says")

func decompressSnappy(buffer, page []byte) ([]byte, error) {
	length, err := s2.DecodedLen(page)
	if err != nil || length > cap(buffer) {
		return nil, errPageLength
	}
	return s2.Decode(buffer[:length], page)
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

func decompressZstd(buffer, page []byte) ([]byte, error) {
	decoder, err := zstdDecoder()
	if err != nil {
		return nil, err
	}
	return decoder.DecodeAll(page, buffer)
}
