/* Choosing a placement by timing, and keeping choices so that a run repeats bit for bit. */
#include "runtime/autotune/dry_run.h"
#include "runtime/context.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <xxhash.h>

static const char *const names[STRATEGY_COUNT] = {
    [STRATEGY_DATA] = "data",
    [STRATEGY_PIPELINE] = "pipeline",
    [STRATEGY_REPLICATED] = "data without splitting",
};

void placement_describe(const yk_context *yk, text *description) {
    const yk_placement_options *o = &yk->placement.options;
    text_add(description, "%d %d\n%s\n%s\n%s\n%s\n", (int)o->kind, o->micro_batches,
             o->stages ? o->stages : "", o->split ? o->split : "", o->replicate ? o->replicate : "",
             o->recompute ? o->recompute : "");
    for (int d = 0; d < yk->machine.device_count; d++) {
        text_add(description, "%" PRId64 "\n", (int64_t)(1e9 * yk->machine.devices[d].share));
    }
}

static void adopt(yk_context *yk, strategy chosen) {
    yk->placement.strategy = chosen;
    placement_unsettle(yk);
}

static bool splits_any(const yk_context *yk) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        if (parameter_at(&yk->parameters, i)->place.where == PLACE_SPLIT) {
            return true;
        }
    }
    return false;
}

/* If nothing fits, it fails as the last one did. */
static yk_status time_strategies(yk_context *yk, const demand *d, strategy *best, text *times,
                                 yk_failure *failure) {
    double least = INFINITY;
    strategy end = STRATEGY_COUNT;
    for (strategy s = 0; s < end; s++) {
        adopt(yk, s);
        step_timing t = {0};
        yk_status status = dry_run_time(yk, d, &t, failure);
        TRY(status == YK_ERROR_MEMORY ? YK_OK : status);
        text_add(times, "%s%s %s", s ? ", " : "", names[s],
                 status == YK_OK ? phrase_format("%.1f ms", 1e3 * t.seconds).text : "does not fit");
        if (status == YK_OK && t.seconds < least) {
            least = t.seconds;
            *best = s;
        }
        end = s == STRATEGY_DATA && !splits_any(yk) ? STRATEGY_REPLICATED : end;
        TRY(manager_free_areas(yk->manager, failure));
    }
    return isfinite(least) ? YK_OK : YK_ERROR_MEMORY;
}

/* STRATEGY_COUNT if the profile has none. */
static yk_status recall(yk_context *yk, disk_cache_key key, strategy *chosen, yk_failure *failure) {
    text name = {0};
    yk_status status = dry_run_recall(yk, key, &name, failure);
    for (*chosen = 0;
         *chosen < STRATEGY_COUNT && strcmp(text_string(&name), names[*chosen]) != 0;) {
        ++*chosen;
    }
    text_free(&name);
    return status;
}

/* When none of the timed placements fits, memory alone decides. */
static yk_status fit_untimed(yk_context *yk, const demand *d, yk_failure *failure) {
    TRY(fitting_choose(yk, d, &yk->placement.timed, failure));
    return yk->placement.timed ? YK_OK : YK_ERROR_MEMORY;
}

yk_status placement_choose(yk_context *yk, const demand *d, yk_failure *failure) {
    placement_state *s = &yk->placement;
    if (s->options.kind != YK_PLACE_AUTO || s->timed || machine_only_worker(&yk->machine) >= 0) {
        return YK_OK;
    }
    if (!extract_program(yk, d)) {
        return FAIL_HOST_MEMORY(failure);
    }
    TRY(fitting_anticipate(yk, d, failure));
    if (s->fitting.chosen.arrangement != ARRANGEMENT_AS_GIVEN) {
        s->timed = true; /* memory has left no choice */
        return YK_OK;
    }
    disk_cache_key key = dry_run_key(yk, "placement");
    strategy chosen;
    TRY(recall(yk, key, &chosen, failure));
    text times = {0};
    yk_status status = YK_OK;
    if (chosen != STRATEGY_COUNT) {
        text_add(&times, "as measured before");
    } else {
        s->trying = true;
        chosen = STRATEGY_DATA;
        status = time_strategies(yk, d, &chosen, &times, failure);
        s->trying = false;
        if (status == YK_OK && !disk_cache_store(key, names[chosen], strlen(names[chosen]))) {
            text_add(&times, "; the profile cannot be written, so name it to repeat the run");
        }
    }
    adopt(yk, chosen);
    s->timed = status == YK_OK;
    if (status == YK_ERROR_MEMORY) {
        status = fit_untimed(yk, d, failure);
    } else if (s->timed) {
        context_notice(yk, "the placement is \"%s\" (%s)", names[chosen], text_string(&times));
    }
    text_free(&times);
    return status;
}

static phrase circumstances(const yk_context *yk) {
    text description = {0};
    dry_run_describe_devices(yk, &description);
    placement_describe(yk, &description);
    uint64_t hash = XXH64(text_string(&description), description.length, 0);
    text_free(&description);
    return phrase_format("%016" PRIx64, hash);
}

static json_t *export_places(const yk_context *yk, decision decided) {
    json_t *places = json_object();
    for (int i = 0; places && i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        if (p->place.decided == decided &&
            json_object_set_new(places, p->info.name, json_integer(p->place.where)) != 0) {
            json_decref(places);
            return NULL;
        }
    }
    return places;
}

static json_t *export_devices(const device_set *set, int device_count) {
    json_t *devices = json_array();
    for (int d = 0; devices && d < device_count; d++) {
        if (device_set_has(set, d) && json_array_append_new(devices, json_integer(d)) != 0) {
            json_decref(devices);
            return NULL;
        }
    }
    return devices;
}

/* The blocks of a replica can cut a sum into other tiles, so a resumed run needs the same ones. */
static json_t *export_replicas(const yk_context *yk) {
    json_t *replicas = json_object();
    for (int i = 0; replicas && i < yk->parameters.all.count; i++) {
        const parameter *p = parameter_at(&yk->parameters, i);
        if (device_set_count(&p->place.replicas) > 0 &&
            json_object_set_new(replicas, p->info.name,
                                export_devices(&p->place.replicas, yk->machine.device_count)) !=
                0) {
            json_decref(replicas);
            return NULL;
        }
    }
    return replicas;
}

json_t *placement_export(const yk_context *yk) {
    return json_pack("{s:s, s:b, s:i, s:o, s:o, s:o, s:o}", "for", circumstances(yk).text, "timed",
                     yk->placement.timed, "strategy", (int)yk->placement.strategy, "places",
                     export_places(yk, DECISION_SETTLED), "frozen_places",
                     export_places(yk, DECISION_FROZEN), "replicas", export_replicas(yk), "fitted",
                     fitting_export(yk));
}

static device_set import_devices(const json_t *devices, int device_count) {
    device_set set = {0};
    for (size_t i = 0; i < json_array_size(devices); i++) {
        json_int_t device = json_integer_value(json_array_get(devices, i));
        if (device >= 0 && device < device_count) {
            device_set_add(&set, (int)device);
        }
    }
    return set;
}

static void import_places(yk_context *yk, const json_t *places, const json_t *replicas,
                          decision decided) {
    for (int i = 0; i < yk->parameters.all.count; i++) {
        parameter *p = parameter_at(&yk->parameters, i);
        const json_t *entry = json_object_get(places, p->info.name);
        json_int_t where = json_is_integer(entry) ? json_integer_value(entry) : -1;
        if (where >= 0 && where < PLACE_HOME + yk->machine.device_count &&
            (where != PLACE_SPLIT || p->info.shape.rank > 0)) {
            device_set holders =
                import_devices(json_object_get(replicas, p->info.name), yk->machine.device_count);
            yk->placement.unmoved |= p->place.where != where ||
                                     memcmp(&p->place.replicas, &holders, sizeof holders) != 0;
            p->place = (parameter_placement){(int)where, decided, .replicas = holders};
        }
    }
}

void placement_import(yk_context *yk, const json_t *saved) {
    json_t *here = json_string(circumstances(yk).text);
    bool applies = json_equal(here, json_object_get(saved, "for"));
    json_decref(here);
    json_int_t chosen = json_integer_value(json_object_get(saved, "strategy"));
    if (!applies || chosen < 0 || chosen >= STRATEGY_COUNT) {
        return;
    }
    adopt(yk, (strategy)chosen);
    yk->placement.timed = json_is_true(json_object_get(saved, "timed"));
    fitting_import(yk, json_object_get(saved, "fitted"));
    const json_t *replicas = json_object_get(saved, "replicas");
    import_places(yk, json_object_get(saved, "places"), replicas, DECISION_SETTLED);
    import_places(yk, json_object_get(saved, "frozen_places"), replicas, DECISION_FROZEN);
}
