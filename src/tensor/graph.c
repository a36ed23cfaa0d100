#include "tensor/graph.h"

#include "tensor/backend.h"
#include "tensor/thread.h"

enum { SEGMENT_SIZE = 2 << 20 };

// The memory of a thread's graphs. They run one after another and leave nothing in it, so a GAN's
// four phases need the room of one.
typedef struct Arena {
    T4Pool *pool;
    pthread_t thread;
    int graphs;
    bool occupied; // a tensor outlived a capture, and no graph may write over it
    struct Arena *next;
} Arena;

// A tensor outside the graph's pool that its kernels use. The handle keeps the address valid.
typedef struct Use {
    Tensor4D *tensor;
    bool written;
    bool is_buffer; // the graph made it, and no one else needs to hold it
    struct Use *next;
} Use;

// A leaf that had no gradient when the step looked.
typedef struct Watch {
    T4Node *leaf;
    Tensor4D *const *grad;
    struct Watch *next;
} Watch;

struct T4Graph {
    T4Device device;
    const T4Backend *backend;
    void *executable;
    Arena *arena;
    Use *uses;
    Watch *watches;
    const char *obstacle;

    T4Random first_state;   // when the capture began
    uint64_t counters;      // how far one step moves the random counter
    Tensor4D *launch_state; // a T4Random on the device, if any kernel draws numbers
};

static _Thread_local T4Graph *capturing;

// ---- Arenas

static pthread_mutex_t arena_lock = PTHREAD_MUTEX_INITIALIZER;
static Arena *arenas;

static Arena *new_arena(const T4Backend *backend) {
    Arena *arena = t4_allocate(1, sizeof *arena);
    T4Pool *pool = arena ? t4_private_pool(backend->pool(SIZE_MAX), SEGMENT_SIZE) : NULL;
    if (!pool) {
        t4_deallocate(arena);
        return NULL;
    }
    *arena = (Arena){pool, pthread_self(), .next = arenas};
    return arenas = arena;
}

static Arena *join_arena(const T4Backend *backend) {
    pthread_mutex_lock(&arena_lock);
    Arena *arena = arenas;
    while (arena && (!pthread_equal(arena->thread, pthread_self()) || arena->occupied))
        arena = arena->next;
    if (arena || (arena = new_arena(backend)))
        arena->graphs++;
    pthread_mutex_unlock(&arena_lock);
    return arena;
}

static void leave_arena(Arena *arena) {
    pthread_mutex_lock(&arena_lock);
    if (--arena->graphs == 0) {
        Arena **link = &arenas;
        while (*link != arena)
            link = &(*link)->next;
        *link = arena->next;
        t4_pool_close(arena->pool);
        t4_deallocate(arena);
    }
    pthread_mutex_unlock(&arena_lock);
}

static bool holds_tensors(const Arena *arena) {
    return t4_pool_usage(arena->pool).in_use > 0;
}

// ---- Tensors in use

// Takes over the handle.
static Use *add_use(T4Graph *graph, Tensor4D *tensor) {
    Use *use = tensor ? t4_allocate(1, sizeof *use) : NULL;
    if (!use) {
        t4_free(tensor);
        return NULL;
    }
    *use = (Use){t4_own(tensor), .next = graph->uses};
    __atomic_fetch_add(&tensor->storage->graph_references, 1, __ATOMIC_RELAXED);
    graph->uses = use;
    return use;
}

// A tensor that lasts as long as the graph, and whose memory no temporary shares.
static Tensor4D *new_buffer(T4Graph *graph, T4Shape shape, T4Layout layout, T4Dtype dtype) {
    T4Graph *paused = capturing;
    capturing = NULL;
    Use *use = add_use(graph, t4_empty_in(shape, layout, dtype, graph->device));
    capturing = paused;
    if (!use)
        return NULL;
    use->is_buffer = true;
    return use->tensor;
}

static Tensor4D *new_bytes(T4Graph *graph, size_t count) {
    return new_buffer(graph, T4_SHAPE((int64_t)count), t4_row_major_order(1), T4_U8);
}

void t4_capture_note(const Tensor4D *tensor, bool written) {
    if (!capturing || !tensor->storage ||
        t4_block_pool(tensor->storage->block) == capturing->arena->pool)
        return;
    Use *use = capturing->uses;
    while (use && use->tensor->storage != tensor->storage)
        use = use->next;
    if (use || (use = add_use(capturing, t4_bare_alias(tensor))))
        use->written |= written;
}

void t4_capture_no_grad_yet(T4Node *leaf, Tensor4D *const *grad) {
    if (!capturing)
        return;
    for (const Watch *watch = capturing->watches; watch; watch = watch->next)
        if (watch->leaf == leaf)
            return;
    Watch *watch = t4_allocate(1, sizeof *watch);
    if (!watch)
        return;
    t4_node_retain(leaf);
    *watch = (Watch){leaf, grad, capturing->watches};
    capturing->watches = watch;
}

// Drops all watches, or those on the step's own leaves, which no one else holds by its end.
static void drop_watches(T4Graph *graph, bool all) {
    for (Watch **link = &graph->watches, *watch; (watch = *link);) {
        if (!all && ((const T4NodeHeader *)watch->leaf)->references > 1) {
            link = &watch->next;
            continue;
        }
        *link = watch->next;
        t4_node_release(watch->leaf);
        t4_deallocate(watch);
    }
}

bool t4_graph_is_stale(const T4Graph *graph) {
    for (const Use *use = graph->uses; use; use = use->next) {
        const T4Storage *storage = use->tensor->storage;
        if (!use->is_buffer && __atomic_load_n(&storage->references, __ATOMIC_RELAXED) ==
                                   __atomic_load_n(&storage->graph_references, __ATOMIC_RELAXED))
            return true;
    }
    for (const Watch *watch = graph->watches; watch; watch = watch->next)
        if (*watch->grad)
            return true;
    return graph->arena->occupied;
}

Tensor4D *t4_graph_output(T4Graph *graph, const Tensor4D *result) {
    Tensor4D *output = new_buffer(graph, result->shape, t4_order_of(result), result->dtype);
    return t4_copy_into(output, result) ? output : NULL;
}

// The back end's upload is never captured, so the bytes go to a buffer now and are copied later.
bool t4_upload(Tensor4D *target, const void *host_memory, size_t bytes) {
    const T4Backend *backend = t4_backend(target->device);
    if (!capturing)
        return backend->upload(target->data, host_memory, bytes);
    Tensor4D *constant = new_buffer(capturing, target->shape, t4_order_of(target), target->dtype);
    return constant && backend->upload(constant->data, host_memory, bytes) &&
           t4_copy_into(target, constant);
}

// ---- Random numbers

static void check_continues(const T4Graph *graph, T4Random state) {
    T4Random first = graph->first_state;
    if (state.seed != first.seed || state.stream != first.stream || state.counter < first.counter)
        t4_capture_give_up("the step restarts the random numbers");
}

const T4Random *t4_capture_random(T4Random *state) {
    if (capturing)
        check_continues(capturing, *state);
    if (capturing && !capturing->launch_state)
        capturing->launch_state = new_bytes(capturing, sizeof *state);
    if (!capturing || !capturing->launch_state)
        return NULL;
    state->counter -= capturing->first_state.counter;
    return capturing->launch_state->data;
}

// ---- Capturing and launching

bool t4_is_capturing(void) {
    return capturing != NULL;
}

T4Pool *t4_capture_pool(T4Device device) {
    return capturing && capturing->device == device ? capturing->arena->pool : NULL;
}

T4Graph *t4_graph_begin(T4Device device) {
    const T4Backend *backend = t4_backend(device);
    T4Graph *graph = t4_allocate(1, sizeof *graph);
    if (!graph)
        return NULL;
    *graph = (T4Graph){device, backend, .first_state = t4_random_state()};
    graph->arena = join_arena(backend);
    if (!graph->arena || !backend->capture->begin()) {
        t4_graph_free(graph);
        return NULL;
    }
    capturing = graph;
    return graph;
}

static void launch_from(const T4Graph *graph, T4Random state) {
    const T4Backend *backend = graph->backend;
    if (!graph->launch_state || backend->upload(graph->launch_state->data, &state, sizeof state))
        backend->capture->launch(graph->executable);
}

static void stop_capturing(const char *obstacle) {
    T4Graph *graph = capturing;
    capturing = NULL;
    graph->obstacle = obstacle;
    graph->arena->occupied = holds_tensors(graph->arena);
    graph->counters = t4_random_state().counter - graph->first_state.counter;
    graph->executable = graph->backend->capture->end();
    if (graph->executable)
        launch_from(graph, graph->first_state);
}

void t4_capture_give_up(const char *obstacle) {
    if (capturing)
        stop_capturing(obstacle);
}

void t4_graph_end(T4Graph *graph) {
    drop_watches(graph, false);
    check_continues(graph, t4_random_state());
    if (holds_tensors(graph->arena))
        t4_capture_give_up("the step makes a tensor that outlives it");
    if (capturing)
        stop_capturing(NULL);
}

const char *t4_graph_obstacle(const T4Graph *graph) {
    return graph->obstacle;
}

void t4_graph_launch(T4Graph *graph) {
    T4Random state = t4_random_state();
    launch_from(graph, state);
    state.counter += graph->counters;
    t4_set_random_state(state);
    for (const Use *use = graph->uses; use; use = use->next)
        if (use->written)
            use->tensor->storage->version++;
}

void t4_graph_free(T4Graph *graph) {
    if (!graph)
        return;
    if (graph->executable)
        graph->backend->capture->destroy(graph->executable);
    for (Use *use = graph->uses, *next; use; use = next) {
        next = use->next;
        __atomic_fetch_sub(&use->tensor->storage->graph_references, 1, __ATOMIC_RELAXED);
        t4_free(use->tensor);
        t4_deallocate(use);
    }
    drop_watches(graph, true);
    if (graph->arena)
        leave_arena(graph->arena);
    t4_deallocate(graph);
}
