#include "sha256.h"

#include "wire.h"

#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#endif

/* The fractions of the cube roots of the first 64 primes. */
static const uint32_t ROUND_CONSTANTS[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static uint32_t rotate(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }

static void absorb(uint32_t state[8], const unsigned char *block) {
  uint32_t words[64];
  for (size_t i = 0; i < 16; i++, block += 4)
    words[i] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 | block[3];
  for (size_t i = 16; i < 64; i++) {
    uint32_t far = words[i - 15], near = words[i - 2];
    words[i] = words[i - 16] + (rotate(far, 7) ^ rotate(far, 18) ^ far >> 3) + words[i - 7] +
               (rotate(near, 17) ^ rotate(near, 19) ^ near >> 10);
  }
  uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
  uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
#pragma GCC unroll 8
  for (size_t i = 0; i < 64; i++) {
    uint32_t first =
        h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + (g ^ (e & (f ^ g))) + ROUND_CONSTANTS[i] + words[i];
    uint32_t second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) | (c & (a | b)));
    h = g, g = f, f = e, e = d + first;
    d = c, c = b, b = a, a = first + second;
  }
  const uint32_t mixed[8] = {a, b, c, d, e, f, g, h};
  for (size_t i = 0; i < 8; i++)
    state[i] += mixed[i];
}

#ifdef __x86_64__
static bool has_sha_instructions(void) {
  static int known = -1; /* asking is slow in a virtual machine */
  unsigned a, b, c, d;
  if (known < 0) known = __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_SHA);
  return known;
}

/* The instructions keep the state as A B E F and C D G H, highest lane first, and take four words at a time. */
__attribute__((target("sha,ssse3"))) static void absorb_by_instructions(uint32_t state[8], const unsigned char *block) {
  const __m128i big_endian = _mm_set_epi8(12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3);
  __m128i abef = _mm_set_epi32((int)state[0], (int)state[1], (int)state[4], (int)state[5]);
  __m128i cdgh = _mm_set_epi32((int)state[2], (int)state[3], (int)state[6], (int)state[7]);
  __m128i words[16];
#pragma GCC unroll 16
  for (size_t i = 0; i < 16; i++) {
    if (i < 4) {
      words[i] = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)block + i), big_endian);
    } else {
      __m128i far = _mm_sha256msg1_epu32(words[i - 4], words[i - 3]);
      words[i] = _mm_sha256msg2_epu32(_mm_add_epi32(far, _mm_alignr_epi8(words[i - 1], words[i - 2], 4)), words[i - 1]);
    }
    __m128i sums = _mm_add_epi32(words[i], _mm_loadu_si128((const __m128i *)ROUND_CONSTANTS + i));
    cdgh = _mm_sha256rnds2_epu32(cdgh, abef, sums);
    abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_srli_si128(sums, 8));
  }
  static const size_t lane_of[8] = {3, 2, 7, 6, 1, 0, 5, 4};
  uint32_t lanes[8];
  _mm_storeu_si128((__m128i *)lanes, abef);
  _mm_storeu_si128((__m128i *)lanes + 1, cdgh);
#pragma GCC unroll 8
  for (size_t i = 0; i < 8; i++)
    state[i] += lanes[lane_of[i]];
}
#endif

/* For the bulk of a file. Its last block takes the portable way, so every processor exercises that. */
static void absorb_quickly(uint32_t state[8], const unsigned char *block) {
#ifdef __x86_64__
  if (has_sha_instructions()) {
    absorb_by_instructions(state, block);
    return;
  }
#endif
  absorb(state, block);
}

void sha256_start(struct sha256 *hash) {
  /* The fractions of the square roots of the first 8 primes. */
  *hash = (struct sha256){
      .state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19}};
}

void sha256_add(struct sha256 *hash, const void *bytes, size_t size) {
  for (const unsigned char *at = bytes; size;) {
    size_t held = hash->size % SHA256_BLOCK, taken = smaller(size, SHA256_BLOCK - held);
    if (taken == SHA256_BLOCK) {
      absorb_quickly(hash->state, at);
    } else {
      memcpy(hash->pending + held, at, taken);
      if (held + taken == SHA256_BLOCK) absorb(hash->state, hash->pending);
    }
    hash->size += taken;
    at += taken;
    size -= taken;
  }
}

void sha256_finish(struct sha256 *hash, char digest[SHA256_SIZE]) {
  unsigned char padding[SHA256_BLOCK + 8] = {0x80};
  size_t gap = SHA256_BLOCK - (hash->size + 8) % SHA256_BLOCK;
  for (size_t i = 0; i < 8; i++)
    padding[gap + i] = (unsigned char)(hash->size * 8 >> (56 - 8 * i));
  sha256_add(hash, padding, gap + 8);
  for (size_t i = 0; i < SHA256_SIZE; i++)
    digest[i] = (char)(hash->state[i / 4] >> (24 - 8 * (i % 4)));
}
