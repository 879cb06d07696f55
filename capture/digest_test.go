package capture

import (
	"math/rand/v2"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
)

func TestTheRecordersDigestIsTheSchemas(t *testing.T) {
	data := make([]byte, 3*schema.BlockSize+20)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	for length := range len(data) - 3 {
		unaligned, offset := data[3:3+length], int64(length%5)*schema.BlockSize
		digest := schema.Digest(unaligned, offset)
		if got := recorderDigest(unaligned, offset); got != digest {
			t.Fatalf("%d bytes: the recorder has %#x and the schema %#x", length, got, digest)
		}
		if to := int64(length%3 - 1); recorderFold(digest, int64(length), to) != schema.Fold(digest, int64(length), to) {
			t.Fatalf("folding from %d to %d differs", length, to)
		}
	}
}
