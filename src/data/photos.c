// Finds the pictures under a folder, and tells their parts and classes from their paths.
#include "data/dataset.h"
#include "io/run.h"
#include "tensor4d/progress.h"

#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// The pictures anywhere under one folder. Those directly in it come first, and then each folder's,
// all by name.
typedef struct {
    char **paths;
    int64_t count;
    size_t name_start, inner_start; // where, in each path, its name and what is inside it begin
} Folder;

typedef struct {
    Folder loose;
    Folder *folders;
    int64_t count;
} Contents;

// ---- Listing

static int files_first_by_name(const FTSENT **a, const FTSENT **b) {
    int order = ((*a)->fts_info == FTS_D) - ((*b)->fts_info == FTS_D);
    return order ? order : strcmp((*a)->fts_name, (*b)->fts_name);
}

// A run's own pictures are no data, should its folder be inside the data's.
static bool is_output_of_a_run(const FTSENT *entry) {
    return entry->fts_info == FTS_D &&
           (t4_is_file(t4_path(entry->fts_path, T4_CHECKPOINT_FILE).text) ||
            t4_is_file(t4_path(entry->fts_path, T4_METRICS_FILE).text));
}

static bool visit(T4Dataset *dataset, FTS *walk, FTSENT *entry, Folder *all) {
    if (entry->fts_level > 0 && (entry->fts_name[0] == '.' || is_output_of_a_run(entry)))
        return fts_set(walk, entry, FTS_SKIP) == 0;
    if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR) {
        errno = entry->fts_errno;
        return t4_fail_on_file("read the folder", entry->fts_path);
    }
    bool is_file = entry->fts_info == FTS_F || entry->fts_info == FTS_SLNONE ||
                   entry->fts_info == FTS_NS; // the last two will be reported as unreadable
    if (!is_file || !t4_looks_like_picture(entry->fts_path))
        return true;
    char **path = T4_APPEND(all->paths, all->count);
    if (!path || !(*path = t4_dataset_block(dataset, entry->fts_pathlen + 1, 1)))
        return false;
    memcpy(*path, entry->fts_path, entry->fts_pathlen + 1);
    return true;
}

// Follows links, but not in circles.
static bool list_all(T4Dataset *dataset, const char *folder, Folder *all) {
    T4Path root = t4_path(folder, "");
    for (size_t end = strlen(root.text); end > 1 && root.text[end - 2] == '/'; end--)
        root.text[end - 1] = '\0';
    all->inner_start = strlen(root.text);
    FTS *walk = fts_open((char *[]){root.text, NULL}, FTS_LOGICAL, files_first_by_name);
    if (!walk)
        return t4_fail_on_file("read the folder", folder);
    bool done = true;
    for (FTSENT *entry; done && (entry = fts_read(walk));)
        done = visit(dataset, walk, entry, all);
    done = done && (errno == 0 || t4_fail_on_file("read the folder", folder));
    fts_close(walk);
    return done;
}

static bool look_inside(Folder folder, Contents *contents) {
    *contents = (Contents){.loose = folder};
    contents->loose.count = 0;
    Folder *last = NULL;
    for (char **path = folder.paths; path < folder.paths + folder.count; path++) {
        const char *slash = strchr(*path + folder.inner_start, '/');
        if (!slash) {
            contents->loose.count++;
            continue;
        }
        size_t inner_start = slash + 1 - *path;
        if (!last || strncmp(last->paths[0], *path, inner_start) != 0) {
            if (!(last = T4_APPEND(contents->folders, contents->count)))
                return false;
            *last = (Folder){path, 0, folder.inner_start, inner_start};
        }
        last->count++;
    }
    return true;
}

static T4Path name_of(const Folder *folder) {
    T4Path name;
    snprintf(name.text, sizeof name.text, "%.*s",
             (int)(folder->inner_start - folder->name_start - 1),
             folder->paths[0] + folder->name_start);
    return name;
}

static int by_name(const void *a, const void *b) {
    return strcmp(name_of(a).text, name_of(b).text);
}

// ---- Classes

static void leave_out(Folder folder, const char *why) {
    if (folder.count == 0)
        return;
    T4Findings first = {0};
    t4_findings_add(&first, folder.paths[0], "%s", why);
    t4_note("leaving out %" PRId64 " picture%s:%s", folder.count,
            folder.count == 1 ? "" : "s, such as", t4_findings_text(&first));
    t4_findings_free(&first);
}

static bool add_folder(T4Dataset *dataset, T4Part part, Folder folder, int64_t label) {
    for (int64_t i = 0; i < folder.count; i++)
        if (!t4_add_sample(dataset, part, (T4Sample){folder.paths[i], .label = (int32_t)label}))
            return false;
    return true;
}

static bool add_training_classes(T4Dataset *dataset, const Contents *classes) {
    leave_out(classes->loose, "it is in no class folder");
    for (int64_t i = 0; i < classes->count; i++)
        if (!t4_add_class(dataset, name_of(&classes->folders[i]).text) ||
            !add_folder(dataset, T4_TRAIN_PART, classes->folders[i], i))
            return false;
    return true;
}

static bool add_test_classes(T4Dataset *dataset, const Contents *classes, Folder test) {
    Contents inside;
    bool done = look_inside(test, &inside);
    leave_out(inside.loose, "it is in no class folder");
    for (int64_t i = 0; done && i < inside.count; i++) {
        const Folder *folder = &inside.folders[i];
        const Folder *known =
            bsearch(folder, classes->folders, classes->count, sizeof(Folder), by_name);
        done = known ? add_folder(dataset, T4_TEST_PART, *folder, known - classes->folders)
                     : t4_fail("%.*s is a test class with no training pictures",
                               (int)folder->inner_start, folder->paths[0]) != NULL;
    }
    t4_deallocate(inside.folders);
    return done;
}

// ---- Parts

static const Folder *find_named(const Contents *contents, const char *const *names) {
    for (; *names; names++)
        for (int64_t i = 0; i < contents->count; i++)
            if (strcasecmp(name_of(&contents->folders[i]).text, *names) == 0)
                return &contents->folders[i];
    return NULL;
}

static bool has_loose_pictures(const Folder *folder) {
    return !strchr(folder->paths[0] + folder->inner_start, '/');
}

static bool has_folders(const Folder *folder) {
    return strchr(folder->paths[folder->count - 1] + folder->inner_start, '/') != NULL;
}

typedef struct {
    const Folder *train, *test; // NULL if there is no such folder
} Split;

static Split find_split(const Contents *top) {
    const Folder *train = find_named(top, (const char *[]){"train", "training", NULL});
    const Folder *test = find_named(top, (const char *[]){"test", "testing", NULL});
    const Folder *val = find_named(top, (const char *[]){"val", "valid", "validation", NULL});
    // Beside "car" and "ship", "train" is a class.
    if (!train || (!test && !val && top->count > 1 && has_loose_pictures(train)))
        return (Split){0};
    // Competitions give test pictures without classes.
    return (Split){train, test && (!val || has_folders(test)) ? test : val};
}

static bool add_parts(T4Dataset *dataset, Folder train, const Folder *test, bool train_only) {
    Contents classes;
    bool done = look_inside(train, &classes);
    if (done && (classes.count == 0 || (train_only && classes.loose.count > 0)))
        done = add_folder(dataset, T4_TRAIN_PART, train, 0) &&
               (!test || add_folder(dataset, T4_TEST_PART, *test, 0));
    else if (done)
        done = add_training_classes(dataset, &classes) &&
               (!test || add_test_classes(dataset, &classes, *test));
    t4_deallocate(classes.folders);
    return done;
}

static bool sort_out(T4Dataset *dataset, Folder all, const Contents *top, bool train_only) {
    Split split = find_split(top);
    if (!split.train)
        return add_parts(dataset, all, NULL, train_only);
    const char *why = "it is outside the training and test folders";
    leave_out(top->loose, why);
    for (const Folder *other = top->folders; other < top->folders + top->count; other++)
        if (other != split.train && other != split.test)
            leave_out(*other, why);
    return add_parts(dataset, *split.train, train_only ? NULL : split.test, train_only);
}

bool t4_list_photos(T4Dataset *dataset, const char *folder, bool train_only) {
    Folder all = {0};
    Contents top = {0};
    bool done = list_all(dataset, folder, &all) &&
                (all.count > 0 || t4_fail("%s holds no data: no pictures, no IDX files such as "
                                          "train-images-idx3-ubyte, and no CIFAR .bin files",
                                          folder)) &&
                look_inside(all, &top) && sort_out(dataset, all, &top, train_only);
    t4_deallocate(top.folders);
    t4_deallocate(all.paths);
    return done;
}
