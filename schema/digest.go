package schema

import (
	"math/bits"

	"github.com/verbatim-hpc/verbatim/internal/words"
)

// BlockSize is the unit of a digest and of a snapshot of exposed memory.
const BlockSize = 1024

const goldenRatio = 0x9e3779b97f4a7c15

var digestKeys = func() (keys [BlockSize / 8]uint64) {
	for i := range keys {
		keys[i] = Key(i)
	}
	return keys
}()

// Key returns one of the pseudo-random words that digests and sketches mix into their data.
func Key(index int) uint64 { return mix(uint64(index+1) * goldenRatio) }

// mix is the finaliser of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// unmix is the inverse of mix.
func unmix(x uint64) uint64 {
	x = (x ^ x>>31 ^ x>>62) * 0x319642b2d24d8ec3
	x = (x ^ x>>27 ^ x>>54) * 0x96de1b173f119089
	return x ^ x>>30 ^ x>>60
}

// DigestsDifferByABit reports whether one flipped bit could explain the difference between the digests of two payloads
// of at most BlockSize bytes. For unrelated payloads, it is true once in several million.
func DigestsDifferByABit(a, b uint64) bool {
	// Flipping bit j of one half of a word changes the block's sum by 2^j times a number of at most 33 bits.
	const factorBits = 33
	difference := int64(unmix(a) - unmix(b))
	factor := difference >> bits.TrailingZeros64(uint64(difference))
	return difference != 0 && bits.Len64(uint64(max(factor, -factor))) <= factorBits
}

// Digest returns the digest of data that starts at offset, a multiple of BlockSize, in its payload.
// The digests of a payload's ranges add up to the digest of the whole.
func Digest(data []byte, offset int64) uint64 {
	var digest uint64
	for index := uint64(offset / BlockSize); len(data) > 0; index++ {
		block := data[:min(len(data), BlockSize)]
		digest += mix(blockSum(block) + (index+1)*goldenRatio)
		data = data[len(block):]
	}
	return digest
}

func blockSum(block []byte) uint64 {
	var sum uint64
	for i, word := range words.Of(block) {
		keyed := word ^ digestKeys[i]
		sum += (keyed&0xffffffff)*(keyed>>32) + bits.RotateLeft64(word, 32)
	}
	return sum
}

// Fold mixes a segment's sender and receiver into its digest, so that a sum over segments changes if one is misrouted.
// The receiver is Any where every rank gets the same segment.
func Fold(digest uint64, from, to int64) uint64 {
	return mix(digest + mix(uint64(from)<<32+uint64(to)+goldenRatio))
}
