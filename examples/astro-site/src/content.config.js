import { glob } from "astro/loaders";
import { defineCollection, z } from "astro:content";

const birds = defineCollection({
  loader: glob({ pattern: "*.md", base: "./src/content/birds" }),
  schema: z.object({
    name: z.string(),
    species: z.string(),
    summary: z.string(),
    sleeps: z.string(),
    season: z.string(),
    // How the bird's picture is drawn: the sky's hue and the size of the flock.
    hue: z.number().min(0).max(360),
    flock: z.number().int().positive(),
  }),
});

export const collections = { birds };
