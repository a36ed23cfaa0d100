// stylegan interpolate
#include "stylegan.h"

// Straight lines in w from seed to seed, which end on the last seed's own picture.
static void interpolate(const Sampler *sampler, const int64_t *seeds, int count, int frames) {
    int total = (count - 1) * frames + 1;
    T4Progress progress = t4_progress(0, total, "frames");
    for (int frame = 0; frame < total && !t4_error(); frame++) {
        T4Scope scope = t4_scope_begin();
        int leg = frame / frames;
        Tensor4D *from = seeded_ws(sampler, seeds[leg], 1);
        Tensor4D *to = leg + 1 < count ? seeded_ws(sampler, seeds[leg + 1], 1) : from;
        Tensor4D *w = t4_lerp(from, to, t4_scalar((double)(frame % frames) / frames));
        save_images(t4_select(render(sampler, w), 0, 0),
                    output_path(sampler, "frame%06d.png", frame).text);
        if (t4_progress_advance(&progress, 1))
            t4_progress_show(&progress, "leg %d", leg + 1);
        t4_scope_end(scope);
    }
    if (!t4_error())
        t4_note("wrote %d frames to %s", total, sampler->out);
}

int interpolate_command(int argc, char **argv) {
    Sampler sampler = NEW_SAMPLER;
    const char *list = "0,1,2,3,0";
    int frames = 30;
    T4Flag flags[] = {
        SAMPLER_FLAGS(sampler),
        T4_FLAG("seeds", &list, "the pictures to pass through", .value_name = "LIST"),
        T4_FLAG("frames", &frames, "from each of them to the next", .min = 1, .max = 100000),
        TRUNCATION_FLAG(sampler),
        {0},
    };
    T4CommandLine line = t4_parse_flags(
        argc, argv, flags, .usage = "stylegan interpolate --model FILE --out DIR [OPTION]...");
    if (line.finished)
        return line.exit_status;
    int64_t seeds[MOST_LISTED_SEEDS];
    int count = parse_seeds(list, seeds);
    if (count == 1)
        t4_fail("--seeds %s needs a second seed to go to", list);
    if (count > 1 && open_sampler(&sampler))
        interpolate(&sampler, seeds, count, frames);
    t4_free_module(sampler.generator);
    return t4_error() ? 1 : 0;
}
