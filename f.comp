#version 450
#define GROUP_SIZE 8u
#define BINDINGS(each) each(0, b0, READ) each(1, b1, READ) each(2, b2, WRITTEN)
// The dialect in GLSL. docs/kernels.md describes it. Needs GROUP_SIZE and BINDINGS.
#extension GL_EXT_control_flow_attributes : require

#define float2 vec2
#define float4 vec4
#define int4 ivec4
#define uint4 uvec4
#define FLOAT4 vec4
#define UINT4 uvec4
#define INT4 ivec4
#define TO_FLOAT(x) float(x)
#define TO_INT(x) int(x)
#define TO_UINT(x) uint(x)
#define AS_FLOAT(x) uintBitsToFloat(x)
#define AS_FLOAT4(x) uintBitsToFloat(x)
#define AS_INT4(x) ivec4(x)
#define FLOAT_BITS(x) floatBitsToUint(x)
#define fabs abs
#define rsqrt inversesqrt
#define mad fma

#define FUNCTION
#define CONTEXT
#define PASS_CONTEXT
#define UNROLL [[unroll]]
#define NO_UNROLL [[dont_unroll]]

layout(local_size_x = GROUP_SIZE) in;
layout(push_constant) uniform argument_block { uint words[32]; } arguments;
#define ARGUMENT(i) arguments.words[i]
#define GROUP_ID (ARGUMENT(0) + gl_WorkGroupID.x + gl_WorkGroupID.y * gl_NumWorkGroups.x)
#define LOCAL_ID gl_LocalInvocationID.x

// A binding is seen as words and as vectors. No invocation reaches one element both ways.
#define READ readonly
#define WRITTEN
#define DECLARE_BINDING(number, name, access) \
    layout(binding = number, std430) access buffer name##_words { uint name[]; }; \
    layout(binding = number, std430) access buffer name##_vectors { uvec4 name##_4[]; };
BINDINGS(DECLARE_BINDING)
#define VECTORS(name) name##_4
#define ATOMIC_AND(word, bits) atomicAnd(word, bits)
#define ATOMIC_OR(word, bits) atomicOr(word, bits)

#define SHARED(type, name, count) shared type name[count];
#define SHARED_FLOAT(vectors, i) vectors[(i) >> 2][(i) & 3u]
#define NO_SHARED
#define BARRIER() barrier()
#define KERNEL_BEGIN(shared_arrays) shared_arrays void main() {
#define KERNEL_END }

uint mul_hi(uint a, uint b) {
    uint high, low;
    umulExtended(a, b, high, low);
    return high;
}

struct quad {
    float4 lane0, lane1, lane2, lane3;
};
// What every kernel may use: typed loads and stores, and the functions that formulas call.
#define GLOBAL_ID (GROUP_ID * GROUP_SIZE + LOCAL_ID)
#define LOWEST_FLOAT (-3.402823466e38f)

// n / d for n below 2^31, with the two numbers that builder_quotient derives from d.
FUNCTION uint quotient(uint n, uint reciprocal, uint shift) {
    return (mul_hi(n, reciprocal) + n) >> shift;
}

// By its bits, since compilers may assume that no float is a NaN.
FUNCTION bool is_nan(float x) {
    return (FLOAT_BITS(x) & 0x7FFFFFFFu) > 0x7F800000u;
}

// Rounds to nearest even, and keeps a NaN one.
FUNCTION uint bf16_bits(float x) {
    uint bits = FLOAT_BITS(x);
    return is_nan(x) ? 0x7FC0u : (bits + 0x7FFFu + ((bits >> 16) & 1u)) >> 16;
}

FUNCTION float round_bf16(float x) {
    return AS_FLOAT(bf16_bits(x) << 16);
}

FUNCTION float4 unpack_bf16(uint low, uint high) {
    return AS_FLOAT4(UINT4(low << 16, low & 0xFFFF0000u, high << 16, high & 0xFFFF0000u));
}

// `i` counts elements, and is a multiple of 4 in the vector forms.
#define LOAD_F32(name, i) AS_FLOAT(name[i])
#define LOAD_I32(name, i) TO_INT(name[i])
#define LOAD_BF16(name, i) AS_FLOAT((name[(i) >> 1] >> (((i) & 1u) * 16u)) << 16)
#define LOAD4_F32(name, i) AS_FLOAT4(VECTORS(name)[(i) >> 2])
#define LOAD4_I32(name, i) AS_INT4(VECTORS(name)[(i) >> 2])
#define LOAD4_BF16(name, i) unpack_bf16(name[(i) >> 1], name[((i) >> 1) + 1u])

#define STORE_F32(name, i, x) name[i] = FLOAT_BITS(x)
#define STORE_I32(name, i, x) name[i] = TO_UINT(x)
#define STORE4_F32(name, i, x, y, z, w) \
    VECTORS(name)[(i) >> 2] = UINT4(FLOAT_BITS(x), FLOAT_BITS(y), FLOAT_BITS(z), FLOAT_BITS(w))
#define STORE4_I32(name, i, x, y, z, w) \
    VECTORS(name)[(i) >> 2] = UINT4(TO_UINT(x), TO_UINT(y), TO_UINT(z), TO_UINT(w))
#define STORE4_BF16(name, i, x, y, z, w) \
    name[(i) >> 1] = bf16_bits(x) | (bf16_bits(y) << 16); \
    name[((i) >> 1) + 1u] = bf16_bits(z) | (bf16_bits(w) << 16)

// Another invocation may own the word's other half. Integer atomics give one result in any order.
#define STORE_BF16(name, i, x) \
    ATOMIC_AND(name[(i) >> 1], 0xFFFF0000u >> (((i) & 1u) * 16u)); \
    ATOMIC_OR(name[(i) >> 1], bf16_bits(x) << (((i) & 1u) * 16u))

#define THREEFRY_ROUND(r) low += high; high = ((high << r) | (high >> (32 - r))) ^ low;
#define THREEFRY_EVEN THREEFRY_ROUND(13) THREEFRY_ROUND(15) THREEFRY_ROUND(26) THREEFRY_ROUND(6)
#define THREEFRY_ODD THREEFRY_ROUND(17) THREEFRY_ROUND(29) THREEFRY_ROUND(16) THREEFRY_ROUND(24)

// As random_uniform in src/base/random.c.
FUNCTION float random_uniform(int key_low, int key_high, int counter_low, int counter_high) {
    uint k0 = TO_UINT(key_low);
    uint k1 = TO_UINT(key_high);
    uint k2 = k0 ^ k1 ^ 0x1BD11BDAu;
    uint low = TO_UINT(counter_low) + k0;
    uint high = TO_UINT(counter_high) + k1;
    THREEFRY_EVEN low += k1; high += k2 + 1u;
    THREEFRY_ODD low += k2; high += k0 + 2u;
    THREEFRY_EVEN low += k0; high += k1 + 3u;
    THREEFRY_ODD low += k1; high += k2 + 4u;
    THREEFRY_EVEN low += k2;
    return TO_FLOAT(low >> 8) * (1.0f / 16777216.0f);
}
#define M ARGUMENT(1)
#define N ARGUMENT(2)
#define K ARGUMENT(3)
#define PARTS ARGUMENT(4)
#define PART_DEPTH ARGUMENT(5)
#define BUFFER_a b0
#define OFFSET_a ARGUMENT(6)
#define load_a(i) TO_FLOAT(LOAD_F32(b0, OFFSET_a + (i)))
#define load4_a(i) LOAD4_F32(b0, OFFSET_a + (i))
#define BUFFER_b b1
#define OFFSET_b ARGUMENT(7)
#define load_b(i) TO_FLOAT(LOAD_F32(b1, OFFSET_b + (i)))
#define load4_b(i) FLOAT4(load_b(i), load_b((i) + 1u), load_b((i) + 2u), load_b((i) + 3u))
#define A_OUTER_STRIDE ARGUMENT(8)
#define A_GAP 0u
#define DIRECTION 0
#define SPARSE 0
#define B_PADDED 1
#define WINDOW_HEIGHT 1u
#define WINDOW_WIDTH 1u
#define STRIDE_Y 1u
#define STRIDE_X 1u
#define PADDING_Y 1u
#define PADDING_X 0u
#define DILATION_Y 1u
#define DILATION_X 2u
#define SAMPLE_STRIDE ARGUMENT(9)
#define CHANNEL_STRIDE ARGUMENT(10)
#define IMAGE_HEIGHT ARGUMENT(11)
#define IMAGE_WIDTH ARGUMENT(12)
#define GRID_PIXELS ARGUMENT(13)
#define DIVIDE_GRID_PIXELS(n) quotient(n, ARGUMENT(14), ARGUMENT(15))
#define GRID_WIDTH ARGUMENT(16)
#define DIVIDE_GRID_WIDTH(n) quotient(n, ARGUMENT(17), ARGUMENT(18))
#define TILE_M 16u
#define TILE_N 16u
#define A_ALONG_DEPTH 1
#define B_ALONG_DEPTH 0
#define A_VECTORS 1
#define B_VECTORS 0
#define FINISH_VECTORS 1
#define FINISH finish4
// An invocation's TILE_M by TILE_N sums of a product, in registers. Rows and columns come in runs
// of four, which start ROW_GAP and COLUMN_GAP apart.
#define TILE_RUNS (TILE_N / 4u)

#define DECLARE_SUMS \
    float4 sums[TILE_M * TILE_RUNS]; \
    UNROLL for (uint i = 0u; i < TILE_M * TILE_RUNS; i++) { \
        sums[i] = FLOAT4(0.0f); \
    }

// Adds one k: `a` is a float of row i, and `b` a float4 of run j.
#define MULTIPLY(a, b) \
    UNROLL for (uint i = 0u; i < TILE_M; i++) { \
        UNROLL for (uint j = 0u; j < TILE_RUNS; j++) { \
            sums[i * TILE_RUNS + j] = mad(FLOAT4(a), b, sums[i * TILE_RUNS + j]); \
        } \
    }

#if FINISH_VECTORS
#define PUT_RUN(part, m, n, values) \
    if (n < N) { \
        put(part, m, n, values); \
    }
#else
#define PUT_RUN(part, m, n, values) \
    float4 rest = values; \
    UNROLL for (uint lane = 0u; lane < 4u; lane++) { \
        uint column = n + lane; \
        if (column < N) { \
            put(part, m, column, rest.x); \
        } \
        rest = rest.yzwx; \
    }
#endif

// Registers cannot be indexed, and a copy of the fused work for each sum is slow to compile. So a
// loop finishes the first row, and moves the others up.
#define PUT_SUMS(part, first_m, first_n) \
    NO_UNROLL for (uint i = 0u; i < TILE_M; i++) { \
        uint m = first_m + i / 4u * ROW_GAP + i % 4u; \
        UNROLL for (uint j = 0u; j < TILE_RUNS; j++) { \
            uint n = m < M ? first_n + j * COLUMN_GAP : N; \
            PUT_RUN(part, m, n, sums[j]) \
        } \
        UNROLL for (uint j = TILE_RUNS; j < TILE_M * TILE_RUNS; j++) { \
            sums[j - TILE_RUNS] = sums[j]; \
        } \
    }

#define SCATTER(array, at, step, vector) \
    array[at] = vector.x; \
    array[(at) + (step)] = vector.y; \
    array[(at) + 2u * (step)] = vector.z; \
    array[(at) + 3u * (step)] = vector.w;

// One load gets WIDTH elements, along k if ALONG_DEPTH is set.
#if A_VECTORS
#define A_WIDTH 4u
#define fetch_a(i) load4_a(i)
#else
#define A_WIDTH 1u
#define fetch_a(i) FLOAT4(load_a(i))
#endif

#if B_VECTORS
#define B_WIDTH 4u
#define fetch_b(i) load4_b(i)
#else
#define B_WIDTH 1u
#define fetch_b(i) FLOAT4(load_b(i))
#endif

// What one load spans of m or n, and of k.
#define A_SPAN (A_ALONG_DEPTH == 1 ? 1u : A_WIDTH)
#define B_SPAN (B_ALONG_DEPTH == 1 ? 1u : B_WIDTH)
#define A_REACH (A_WIDTH / A_SPAN)
#define B_REACH (B_WIDTH / B_SPAN)
#define finish4(c0, c1, c2, c3, value) finish4_in(PASS_CONTEXT c0, c1, c2, c3, value)
FUNCTION void finish4_in(CONTEXT uint c0, uint c1, uint c2, uint c3, float4 value) {
    uint i3 = c3;
    uint i2 = c2;
    uint i1 = c1;
    uint i0 = c0;
    float t0_0 = value.x;
    float t0_1 = value.y;
    float t0_2 = value.z;
    float t0_3 = value.w;
    uint a0 = ARGUMENT(19) + c0 * ARGUMENT(20) + c1 * ARGUMENT(21) + c2 * ARGUMENT(22) + c3;
    STORE4_F32(b2, a0, t0_0, t0_1, t0_2, t0_3);
}
// The operands of a convolution as an implicit matrix product, for the product_* shaders (see
// src/kernels/product.h). A tap is a channel and a position in the window.
//
//   DIRECTION        A    B, the image   m       n                k
//   forward          w    x              out     sample, pixel    tap
//   input gradient   w    dy             in      sample, pixel    tap
//   weight gradient  dy   x              out     tap              sample, pixel
//
// The pixels are those of a grid of GRID_PIXELS, in rows of GRID_WIDTH; the image is IMAGE_HEIGHT
// by IMAGE_WIDTH. A place is an offset to the image's plane, a row and a column. Rows and columns
// before the first wrap around, so that one comparison finds them outside.
#define FORWARD 0
#define INPUT_GRADIENT 1
#define WEIGHT_GRADIENT 2
#define B_WINDOWED 1
#define TAPS (WINDOW_HEIGHT * WINDOW_WIDTH)

#if SPARSE
// The input gradient of a strided convolution: only every stride-th place has an element of dy.
#define B_LINEAR 0
#define within_plane(y, x) 0u
#define inside_b(place) \
    ((place).y < IMAGE_HEIGHT * STRIDE_Y && (place).z < IMAGE_WIDTH * STRIDE_X && \
     (place).y % STRIDE_Y == 0u && (place).z % STRIDE_X == 0u)
#define address_b(place) ((place).x + (place).y / STRIDE_Y * IMAGE_WIDTH + (place).z / STRIDE_X)
#else
#define B_LINEAR 1
#define within_plane(y, x) ((y) * IMAGE_WIDTH + (x))
#if B_PADDED
#define inside_b(place) ((place).y < IMAGE_HEIGHT && (place).z < IMAGE_WIDTH)
#else
#define inside_b(place) true
#endif
#define address_b(place) ((place).x)
#endif

#define pixel_place(i) pixel_place_in(PASS_CONTEXT i)
FUNCTION uint4 pixel_place_in(CONTEXT uint i) {
    uint image = DIVIDE_GRID_PIXELS(i);
    uint pixel = i - image * GRID_PIXELS;
    uint y = DIVIDE_GRID_WIDTH(pixel);
    uint x = pixel - y * GRID_WIDTH;
#if DIRECTION == INPUT_GRADIENT
    y += PADDING_Y;
    x += PADDING_X;
#else
    y = y * STRIDE_Y - PADDING_Y;
    x = x * STRIDE_X - PADDING_X;
#endif
    return UINT4(image * SAMPLE_STRIDE + within_plane(y, x), y, x, 0u);
}

#define tap_place(i) tap_place_in(PASS_CONTEXT i)
FUNCTION uint4 tap_place_in(CONTEXT uint i) {
    uint channel = i / TAPS;
    uint tap = i - channel * TAPS;
    uint y = tap / WINDOW_WIDTH;
    uint x = (tap - y * WINDOW_WIDTH) * DILATION_X;
    y *= DILATION_Y;
#if DIRECTION == INPUT_GRADIENT
    y = 0u - y;
    x = 0u - x;
#endif
    return UINT4(channel * CHANNEL_STRIDE + within_plane(y, x), y, x, 0u);
}

#define outer_a(m) ((m) * A_OUTER_STRIDE)

// A_GAP is how much further apart A's planes are than they are long.
#if DIRECTION == WEIGHT_GRADIENT
#define depth_a(k) ((k) + DIVIDE_GRID_PIXELS(k) * A_GAP)
#define outer_b(n) tap_place(n)
#define depth_b(k) pixel_place(k)
#define put(part, m, n, value) FINISH(part, m, n, value)
#else
#define depth_a(k) ((k) + (k) / TAPS * A_GAP)
#define outer_b(n) pixel_place(n)
#define depth_b(k) tap_place(k)
#define put(part, m, n, value) \
    FINISH(part, DIVIDE_GRID_PIXELS(n), m, (n) - DIVIDE_GRID_PIXELS(n) * GRID_PIXELS, value)
#endif
// A product (see src/kernels/product.h) for Vulkan's CPU drivers. Each invocation owns TILE_M by
// TILE_N sums of one part, and cooperates with no other. A load there is a loop over the lanes that
// costs as much as a hundred multiply-adds, while sums that spill stay in the first cache: so the
// tile is large. Rows and columns past the end repeat the last ones and are dropped.
#define ROW_GAP 4u
#define COLUMN_GAP 4u

// Vectors along k mean that K is a multiple of 4.
#define STEP (A_REACH > B_REACH ? A_REACH : B_REACH)

#define KEEP(array, at, tile, span, reach, loaded) \
    array[at] = loaded.x; \
    UNROLL for (uint c = 1u; c < span * reach; c++) { \
        loaded = loaded.yzwx; \
        array[at + c * (span == 4u ? 1u : tile)] = loaded.x; \
    }
#define RUN_AT(array, at) FLOAT4(array[at], array[at + 1u], array[at + 2u], array[at + 3u])

KERNEL_BEGIN(NO_SHARED)
    uint row_tiles = (M + TILE_M - 1u) / TILE_M;
    uint column_tiles = (N + TILE_N - 1u) / TILE_N;
    uint tile_n = GLOBAL_ID % column_tiles * TILE_N;
    uint tile_m = GLOBAL_ID / column_tiles % row_tiles * TILE_M;
    uint part = GLOBAL_ID / column_tiles / row_tiles;
    uint begin = part * PART_DEPTH;
    uint end = part < PARTS ? min(K, begin + PART_DEPTH) : 0u;

    uint rows[TILE_M / A_SPAN];
    uint4 columns[TILE_N / B_SPAN];
    UNROLL for (uint i = 0u; i < TILE_M / A_SPAN; i++) {
        rows[i] = outer_a(min(tile_m + i * A_SPAN, M - A_SPAN));
    }
    UNROLL for (uint j = 0u; j < TILE_N / B_SPAN; j++) {
        columns[j] = outer_b(min(tile_n + j * B_SPAN, N - B_SPAN));
    }

    DECLARE_SUMS
    for (uint k = begin; k < end; k += STEP) {
        float a[STEP * TILE_M];
        float b[STEP * TILE_N];
        UNROLL for (uint d = 0u; d < STEP; d += A_REACH) {
            uint depth = depth_a(k + d);
            UNROLL for (uint i = 0u; i < TILE_M / A_SPAN; i++) {
                float4 loaded = fetch_a(rows[i] + depth);
                KEEP(a, d * TILE_M + i * A_SPAN, TILE_M, A_SPAN, A_REACH, loaded)
            }
        }
        UNROLL for (uint d = 0u; d < STEP; d += B_REACH) {
            uint4 depth = depth_b(k + d);
            UNROLL for (uint j = 0u; j < TILE_N / B_SPAN; j++) {
                uint4 place = columns[j] + depth;
                float4 loaded = FLOAT4(0.0f);
                if (inside_b(place)) {
                    loaded = fetch_b(address_b(place));
                }
                KEEP(b, d * TILE_N + j * B_SPAN, TILE_N, B_SPAN, B_REACH, loaded)
            }
        }
        UNROLL for (uint d = 0u; d < STEP; d++) {
            MULTIPLY(a[d * TILE_M + i], RUN_AT(b, d * TILE_N + j * 4u))
        }
    }
    uint first_m = part < PARTS ? tile_m : M;
    PUT_SUMS(part, first_m, tile_n)
KERNEL_END
