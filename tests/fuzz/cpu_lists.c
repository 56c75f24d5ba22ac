#include "fuzz.h"
#include "place/set.h"

/* A list that was read is written in a form that reads back as the same set. */
static void check_round_trip(const gp_set *set) {
    gp_texts *texts = NULL;
    const char *spelled = gp_texts_keep_set(&texts, set);
    gp_set again;
    require(spelled && gp_set_parse_next(&spelled, &again) == NULL && spelled == NULL);
    require(gp_set_equal(set, &again));
    require(strlen(gp_set_brief(set).text) > 0);
    gp_texts_free(texts);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *const text = fuzz_string(data, size);
    gp_set set;
    for (const char *cursor = text; cursor && gp_set_parse_next(&cursor, &set) == NULL;)
        check_round_trip(&set);
    free(text);
    return 0;
}
